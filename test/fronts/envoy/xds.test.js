import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { expect, onTestFinished, test } from 'vitest';
import { certificate } from '../../support/files.js';
import { call } from '../../support/http.js';
import { CLI, start, whenListening } from '../../support/processes.js';
import { randomPort } from '../../support/redis-servers.js';
import { environmentFor, envoyApi, startAt } from './service.js';

const TYPE = 'type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig';
const { AggregatedDiscoveryService } = envoyApi('envoy/service/discovery/v3/ads.proto').service
  .discovery.v3;
const Config = protobuf
  .parse(`
    syntax = "proto3";
    message Config { string name = 1; string domain = 2; repeated Node descriptors = 3; }
    message Node { string key = 1; string value = 2; Rate rate = 3; repeated Node descriptors = 4; bool shadow = 5; }
    message Rate { int32 unit = 1; uint32 count = 2; }
  `)
  .root.lookupType('Config');
const [YEAR, WEEK] = [6, 7];
const rulesOf = (count, unit = YEAR) => ({
  name: 'default/gateway/http',
  domain: 'd',
  descriptors: [{ key: 'k', rate: { unit, count } }],
});

async function startControlPlane(port = 0, credentials = ServerCredentials.createInsecure()) {
  const [server, streams, requests] = [new Server(), [], []];
  server.addService(AggregatedDiscoveryService.service, {
    StreamAggregatedResources: (stream) =>
      streams.push(stream.on('data', (request) => requests.push(request))),
  });
  const bound = await promisify(server.bindAsync).call(server, `127.0.0.1:${port}`, credentials);
  onTestFinished(() => server.forceShutdown());
  return {
    streams,
    requests,
    port: bound,
    stop: () => server.forceShutdown(),
    /** Gives the reply. */
    async push(version, ...configs) {
      await expect.poll(() => requests.length).toBeGreaterThan(0);
      const resources = configs.map((config) => ({
        type_url: TYPE,
        value: config instanceof Buffer ? config : Config.encode(config).finish(),
      }));
      const nonce = `nonce-${version}`;
      streams.at(-1).write({ versionInfo: version, nonce, typeUrl: TYPE, resources });
      await expect.poll(() => requests.at(-1).responseNonce).toBe(nonce);
      return requests.at(-1);
    },
  };
}

const xdsAt = (port, more) => ({
  CONFIG_TYPE: 'GRPC_XDS_SOTW',
  CONFIG_GRPC_XDS_SERVER_URL: `127.0.0.1:${port}`,
  FORCE_START_WITHOUT_INITIAL_CONFIG: 'true',
  XDS_CLIENT_BACKOFF_INITIAL_INTERVAL: '50ms',
  XDS_CLIENT_BACKOFF_MAX_INTERVAL: '200ms',
  ...more,
});

test('updates replace the rules and keep the usage, and bad ones leave both alone', async () => {
  const plane = await startControlPlane();
  const service = await startAt('/missing', xdsAt(plane.port));
  expect((await call(service.url, '/healthcheck')).status).toBe(200);
  await expect(service.ask(['k=1'])).rejects.toThrow(/no rate limit configuration loaded/);

  const accepted = await plane.push('1', rulesOf(5));
  expect([accepted.versionInfo, accepted.errorDetail]).toEqual(['1', undefined]);
  expect(await service.brief(['k=1'])).toBe('OK: OK 4');
  await plane.push('2', rulesOf(10));
  expect(await service.brief(['k=1'])).toBe('OK: OK 8');

  for (const [version, configs, cause] of [
    ['3', [rulesOf(1, 0)], /default\/gateway\/http.*unit/],
    ['4', [rulesOf(1), rulesOf(2)], /domain/],
    ['5', [rulesOf(1), Buffer.of(0x0a, 0xff)], /./],
  ]) {
    expect(await plane.push(version, ...configs)).toMatchObject({
      versionInfo: '2',
      errorDetail: { message: expect.stringMatching(cause) },
    });
  }
  expect(await service.brief(['k=1'])).toBe('OK: OK 7');
  expect(service.logs(/the rules have errors/)).toHaveLength(3);
  expect(await service.metrics()).toContain('ratelimit_service_config_load_error 3');

  await plane.push('6', rulesOf(1, WEEK));
  expect((await call(service.addresses.debug, '/rlconfig')).text).toContain('d.k: unit=WEEK');
  await plane.push('7');
  expect(await service.brief(['k=1'])).toBe('OK: OK -');
});

test('the rules stay while the control plane is away, and the next one is asked for everything', async () => {
  const first = await startControlPlane(randomPort());
  const service = await startAt('/missing', xdsAt(first.port));
  await first.push('1', rulesOf(1));
  first.stop();
  await expect.poll(() => service.logs(/control plane is away/)).not.toEqual([]);
  expect([await service.brief(['k=1']), await service.brief(['k=1'])]).toEqual([
    'OK: OK 0',
    'OVER_LIMIT: OVER_LIMIT 0',
  ]);
  expect((await call(service.url, '/healthcheck')).status).toBe(200);

  const second = await startControlPlane(first.port);
  await second.push('1', rulesOf(9));
  expect(second.requests[0].versionInfo ?? '').toBe('');
  expect(await service.brief(['k=1'])).toBe('OK: OK 6');
  service.child.kill();
  expect([await service.exit, service.stderr]).toEqual([0, '']);
});

test('unless the start is forced, no port opens before the first good rules', async () => {
  const plane = await startControlPlane();
  const env = xdsAt(plane.port, { FORCE_START_WITHOUT_INITIAL_CONFIG: 'false' });
  const program = start(process.execPath, [CLI, 'envoy'], { env: environmentFor('/missing', env) });
  await plane.push('1', rulesOf(1, 0));
  expect(program.lines.join()).not.toContain('listening');
  await plane.push('2', rulesOf(1));
  expect((await whenListening(program)).url).toMatch(/^http:/);
});

test('a silent control plane is logged, and a signal ends the wait for it', async () => {
  const plane = await startControlPlane();
  const env = xdsAt(plane.port, { FORCE_START_WITHOUT_INITIAL_CONFIG: 'false' });
  const program = start(process.execPath, [CLI, 'envoy'], { env: environmentFor('/missing', env) });
  await expect
    .poll(() => program.lines.join(), { timeout: 40_000 })
    .toContain('has sent no rules for the node default');
  program.child.kill();
  expect([await program.exit, program.stderr]).toEqual([0, '']);
});

test("Envoy Gateway's settings work: mutual TLS, a node id, and nested rules", async () => {
  const [server, client] = [certificate('DNS:envoy-gateway'), certificate('DNS:envoy-ratelimit')];
  const pair = { cert_chain: Buffer.from(server.cert), private_key: Buffer.from(server.key) };
  const plane = await startControlPlane(
    0,
    ServerCredentials.createSsl(Buffer.from(client.cert), [pair], true),
  );
  const env = xdsAt(plane.port, {
    CONFIG_GRPC_XDS_NODE_ID: 'envoy-ratelimit',
    CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS: 'x-team:edge',
    CONFIG_GRPC_XDS_SERVER_USE_TLS: 'true',
    CONFIG_GRPC_XDS_SERVER_TLS_CACERT: server.certFile,
    CONFIG_GRPC_XDS_CLIENT_TLS_CERT: client.certFile,
    CONFIG_GRPC_XDS_CLIENT_TLS_KEY: client.keyFile,
  });
  const misnamed = await startAt('/missing', env);
  await expect.poll(() => misnamed.logs(/is away/)[0]?.cause).toMatch(/altnames/);

  const service = await startAt('/missing', {
    ...env,
    CONFIG_GRPC_XDS_SERVER_TLS_SAN: 'envoy-gateway',
  });
  const route = 'httproute/default/api/rule/0/match/0/*';
  const descriptors = [{ key: 'rule-0-match-0', rate: { unit: YEAR, count: 2 } }];
  const reply = await plane.push('1', {
    domain: 'd',
    descriptors: [{ key: route, value: route, descriptors }],
  });
  expect([reply.node.id, plane.streams[0].metadata.get('x-team')]).toEqual([
    'envoy-ratelimit',
    ['edge'],
  ]);
  expect(await service.brief([`${route}=${route},rule-0-match-0=alice`])).toBe('OK: OK 1');
});
