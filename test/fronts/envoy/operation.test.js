import { once } from 'node:events';
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { join } from 'node:path';
import { credentials } from '@grpc/grpc-js';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { certificate, tempFolder } from '../../support/files.js';
import { atOnce, forThisTest } from '../../support/fleet.js';
import { call } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { CLI, start, weirgate } from '../../support/processes.js';
import { startRedis } from '../../support/redis-servers.js';
import {
  clientOf,
  descriptor,
  environmentFor,
  rulesRoot,
  startAt,
  startService,
  yearly,
} from './service.js';

const limitOf = (count, more) => [{ key: 'k', rate_limit: yearly(count), ...more }];
const fileOf = (count) => stringify({ domain: 'd', descriptors: limitOf(count) });
const answers = (service, brief) =>
  expect.poll(() => service.brief([descriptor('k=1', { hitsAddend: 0 })])).toBe(brief);
const CHECK = '/grpc.health.v1.Health/Check';
const RATELIMIT = `0a09${Buffer.from('ratelimit').toString('hex')}`;

test('a malformed call fails alone', async () => {
  const { ask, raw, url, metrics } = await startService(limitOf(5));
  await expect(ask([], { domain: '' })).rejects.toMatchObject({
    code: 2,
    details: 'rate limit domain must not be empty',
  });
  await expect(ask([])).rejects.toMatchObject({
    code: 2,
    details: 'rate limit descriptor list must not be empty',
  });
  await expect(ask(['k=1', descriptor('k=1', { limit: { requestsPerUnit: 1 } })])).rejects.toThrow(
    /needs a unit/,
  );
  await expect(ask(Array(1001).fill('k=1'))).rejects.toThrow(/must not pass 1000/);
  await expect(raw('0aff')).rejects.toMatchObject({ code: 13 });
  for (const body of ['{', '[]', '{"domain":"d"}', '{"domain":"d","descriptors":[{}],"extra":1}']) {
    expect(await call(url, '/json', { method: 'POST', body })).toMatchObject({
      status: 400,
      text: 'Bad Request\n',
    });
  }
  expect((await call(url, '/json', { method: 'POST', body: ' '.repeat(5e6) })).status).toBe(413);
  expect((await ask(['k=1'])).statuses[0].limitRemaining).toBe(4);
  expect(await metrics()).toContain(
    'ratelimit_service_should_rate_limit_error{err_type="service_error"} 5',
  );
  expect(await metrics()).toContain('{err_type="transport_error"} 1');
});

test('/json takes either spelling and leaves zeros out, and /rlconfig lists the rules', async () => {
  const service = await startService([
    { key: 'k', value: 'v', descriptors: [{ key: 'k2', rate_limit: yearly(10) }] },
  ]);
  const body =
    '{"domain":"d","hits_addend":"11","descriptors":[{"entries":[{"key":"k","value":"v"},{"key":"k2"}],"limit":null}]}';
  const { status, headers, text } = await call(service.url, '/json', { method: 'POST', body });
  expect([status, headers['content-type'], text.replace(/\d+s/, '30s')]).toEqual([
    429,
    'application/json',
    '{"overallCode":"OVER_LIMIT","statuses":[{"code":"OVER_LIMIT","currentLimit":{"requestsPerUnit":10,"unit":"YEAR"},"durationUntilReset":"30s"}]}',
  ]);
  expect((await call(service.addresses.debug, '/rlconfig')).text).toBe(
    'd.k_v.k2: unit=YEAR requests_per_unit=10, shadow_mode: false, quota_mode: false\n',
  );
});

describe('metrics', () => {
  test('have the names and counts of the original', async () => {
    const service = await startService([
      { key: 'ip', detailed_metric: true, shadow_mode: true, rate_limit: yearly(10) },
      {
        key: 'a',
        value: 'x*',
        descriptors: [{ key: 'b', value_to_metric: true, rate_limit: yearly(10) }],
      },
    ]);
    for (const hitsAddend of [7, 2, 4])
      await service.ask(['ip=10.0.0.1', 'a=xy,b=c:d'], { hitsAddend });
    const lines = (await service.metrics()).split('\n');
    const counts = {
      total_hits: 13,
      within_limit: 9,
      near_limit: 2,
      over_limit: 3,
      shadow_mode: 3,
    };
    for (const [name, count] of Object.entries(counts)) {
      expect(lines).toContain(
        `ratelimit_service_rate_limit_${name}{domain="d",key1="ip_10_0_0_1"} ${count}`,
      );
    }
    expect(lines).toContain(
      'ratelimit_service_rate_limit_over_limit{domain="d",key1="a_x*",key2="b_c_d"} 3',
    );
    expect(lines).toContain('ratelimit_service_total_requests{grpc_method="ShouldRateLimit"} 3');
    expect(lines).toContain('ratelimit_service_config_load_success 1');
  });

  test('stay bounded under 100,000 overrides with distinct values', async () => {
    const service = await startService([]);
    const overrides = (round) =>
      Array.from({ length: 1000 }, (_, i) =>
        descriptor(`k${i % 2 ? i : ''}=${round}-${i}`, {
          limit: { requestsPerUnit: i, unit: 'DAY' },
        }),
      );
    await repeat(100, (round) => service.ask(overrides(round)));
    const totals = (await service.metrics()).match(/^ratelimit_service_rate_limit_total_hits.*/gm);
    expect(totals).toHaveLength(101);
    expect(totals.at(-1)).toMatch(/key1="override"} 99900$/);
  });
});

describe('rules', () => {
  test('in a ConfigMap load once, and reload on a swap, an edit and a rename, but not when bad', async () => {
    const root = tempFolder({
      'ratelimit/config/..1/c.yaml': fileOf(5),
      'ratelimit/config/..2/c.yaml': fileOf(6),
    });
    const at = (name) => join(root, 'ratelimit/config', name);
    symlinkSync('..1', at('..data'));
    symlinkSync('..data/c.yaml', at('c.yaml'));
    const service = await startAt(root, { RUNTIME_IGNOREDOTFILES: 'false' });
    expect(await service.brief(['k=1'])).toBe('OK: OK 4');
    symlinkSync('..2', at('..new'));
    renameSync(at('..new'), at('..data'));
    await answers(service, 'OK: OK 5');
    writeFileSync(at('c.yaml'), fileOf('many'));
    await expect
      .poll(() => service.logs(/have errors/)[0]?.problems)
      .toEqual([expect.stringMatching(/c.yaml:6: requests_per_unit/)]);
    await answers(service, 'OK: OK 5');
    writeFileSync(join(root, 'new'), fileOf(9));
    renameSync(join(root, 'new'), at('c.yaml'));
    await answers(service, 'OK: OK 8');
  });

  test('under RUNTIME_WATCH_ROOT reload when the root link is replaced', async () => {
    const link = join(tempFolder(), 'current');
    symlinkSync(rulesRoot(limitOf(5)), link);
    const service = await startAt(link, { RUNTIME_WATCH_ROOT: '' });
    symlinkSync(rulesRoot(limitOf(6)), `${link}.new`);
    renameSync(`${link}.new`, link);
    await answers(service, 'OK: OK 6');
  });

  test('that are bad or missing stop the start, unless it is forced', async () => {
    for (const [root, message] of [
      [rulesRoot('domain: d\nnonsense: 1'), /rules.yaml:2: nonsense/],
      [tempFolder(), /cannot read the rules in/],
    ]) {
      for (const args of [['envoy'], ['envoy', '--check']]) {
        expect(await weirgate(args, { env: environmentFor(root) })).toMatchObject({
          code: 1,
          stderr: expect.stringMatching(message),
        });
      }
    }
    const root = tempFolder();
    const env = {
      FORCE_START_WITHOUT_INITIAL_CONFIG: 'true',
      HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED: 'true',
      USE_STATSD: '',
    };
    const service = await startAt(root, env);
    await expect(service.ask(['k=1'])).rejects.toThrow(/no rate limit configuration loaded/);
    expect([
      (await call(service.url, '/healthcheck')).status,
      await service.raw(RATELIMIT, CHECK),
    ]).toEqual([500, '0802']);
    expect(service.logs(/not heeded/)).toMatchObject([{ variables: ['USE_STATSD'] }]);
    mkdirSync(join(root, 'ratelimit/config'), { recursive: true });
    writeFileSync(join(root, 'ratelimit/config/any.name'), fileOf(5));
    await expect.poll(async () => (await call(service.url, '/healthcheck')).text).toBe('OK');
  });
});

test('health is served by name, and a watcher is told when SIGHUP stops the service', async () => {
  const service = await startService(limitOf(5));
  expect(await atOnce(2, (i) => service.raw(['', RATELIMIT][i], CHECK))).toEqual(['0801', '0801']);
  await expect(service.raw('0a0178', CHECK)).rejects.toMatchObject({ code: 5 });
  const same = (bytes) => bytes;
  const told = [];
  service.client
    .makeServerStreamRequest(
      '/grpc.health.v1.Health/Watch',
      same,
      same,
      Buffer.from(RATELIMIT, 'hex'),
    )
    .on('data', (bytes) => told.push(bytes.toString('hex')));
  await expect.poll(() => told).toEqual(['0801']);
  service.child.kill('SIGHUP');
  expect(await service.exit).toBe(0);
  await expect.poll(() => told).toEqual(['0801', '0802']);
});

test('a Unix socket is served again after a crash, and a frozen peer does not hold up the end', async () => {
  const env = { GRPC_UDS: join(tempFolder(), 'grpc.sock') };
  const crashed = await startService(limitOf(5), env);
  crashed.child.kill('SIGKILL');
  await crashed.exit;
  const service = await startService(limitOf(5), env);
  const frozen = connect(env.GRPC_UDS)
    .on('error', () => {})
    .pause();
  expect((await clientOf(`unix:${env.GRPC_UDS}`).ask(['k=1'])).overallCode).toBe('OK');
  service.child.kill('SIGTERM');
  expect(await service.exit).toBe(0);
  frozen.destroy();
});

describe('Redis', () => {
  test("that is frozen is waited for only until the call's deadline, which opens no breaker", async () => {
    const redis = await forThisTest(startRedis());
    const service = await startService(limitOf(2), {
      REDIS_URL: redis.address,
      WEIRGATE_TIMEOUT: '1min',
    });
    await service.ask(['k=1']);
    redis.freeze();
    // The reply's margin is a few milliseconds, which a busy machine may miss now and then.
    const ask = () =>
      service.ask(['k=1'], {}, { deadline: Date.now() + 100 }).then(
        ({ overallCode }) => overallCode,
        () => 'late',
      );
    await expect.poll(ask).toBe('OVER_LIMIT');
    expect(service.logs(/without Redis/)).toEqual([]);
    await expect.poll(() => service.logs(/slower than/).length).toBeGreaterThan(0);
    expect(await service.metrics()).toMatch(/^weirgate_degraded_decisions_total [1-9]/m);
    redis.thaw();
  });

  test('is trusted through SSL_CERT_FILE', async () => {
    const { cert, certFile, keyFile } = certificate();
    const tls = [`tls-cert-file ${certFile}`, `tls-key-file ${keyFile}`, 'tls-auth-clients no'];
    const redis = await forThisTest(
      startRedis((port) => ['port 0', `tls-port ${port}`, ...tls], {
        admin: { tls: { ca: cert } },
      }),
    );
    const service = await startService(limitOf(5), {
      ...{ REDIS_URL: redis.address, REDIS_TLS: 'true' },
      SSL_CERT_FILE: certFile,
    });
    await service.ask(['k=1']);
    await expect.poll(() => redis.admin.keys('*envoy.d*')).toHaveLength(1);
  });

  test('that starts late is used once it is there', async () => {
    const redis = await forThisTest(startRedis());
    await redis.kill();
    const service = await startService(limitOf(5), {
      REDIS_URL: redis.address,
      REDIS_HEALTH_CHECK_ACTIVE_CONNECTION: 'true',
    });
    // It cannot know what was spent, so it gives out this slow limit one request an hour.
    expect([
      await service.brief(['k=1']),
      (await call(service.url, '/healthcheck')).status,
    ]).toEqual(['OK: OK 0', 500]);
    await redis.launch();
    await expect.poll(() => redis.admin.keys('*envoy.d*')).toHaveLength(1);
    await answers(service, 'OK: OK 4');
    await expect.poll(async () => (await call(service.url, '/healthcheck')).status).toBe(200);
  });
});

test('GRPC_MAX_CONNECTION_AGE sends a connection away', async () => {
  const { addresses } = await startService(limitOf(5), { GRPC_MAX_CONNECTION_AGE: '0.2s' });
  const session = connectHttp2(`http://${addresses.grpc}`);
  expect((await once(session, 'goaway'))[0]).toBe(0);
  session.destroy();
});

test('mutual TLS lets in only the named client, and a renewed certificate is taken up', async () => {
  const [server, renewed, envoy, other] = [
    undefined,
    undefined,
    'DNS:envoy.test',
    'DNS:other.test',
  ].map((names) => certificate(names));
  const { addresses, logs } = await startService(limitOf(5), {
    GRPC_SERVER_USE_TLS: 'true',
    GRPC_SERVER_TLS_CERT: server.certFile,
    GRPC_SERVER_TLS_KEY: server.keyFile,
    GRPC_CLIENT_TLS_CACERT: join(tempFolder({ 'ca.pem': envoy.cert + other.cert }), 'ca.pem'),
    GRPC_CLIENT_TLS_SAN: 'envoy.test',
  });
  const askAs = (client, { cert }) => {
    const pems = [cert, client?.key, client?.cert].map((pem) => pem && Buffer.from(pem));
    const { ask } = clientOf(
      addresses.grpc.replace('127.0.0.1', 'localhost'),
      credentials.createSsl(...pems),
    );
    return ask(['k=1']).then(
      () => 'served',
      () => 'refused',
    );
  };
  expect([
    await askAs(envoy, server),
    await askAs(other, server),
    await askAs(undefined, server),
  ]).toEqual(['served', 'refused', 'refused']);
  await expect
    .poll(() => logs(/connections failed/)[0]?.cause)
    .toMatch(/lacks the name envoy.test/);
  writeFileSync(server.certFile, renewed.cert);
  writeFileSync(server.keyFile, renewed.key);
  await expect.poll(() => askAs(envoy, renewed), { interval: 200 }).toBe('served');
});

test('without REDIS_URL, the start says at the default level that it counts alone', async () => {
  const env = environmentFor(rulesRoot([{ key: 'a' }]), { LOG_LEVEL: '' });
  const { lines } = start(process.execPath, [CLI, 'envoy'], { env });
  await expect.poll(() => lines.join()).toMatch(/"warn".*REDIS_URL is not set.*counts alone/);
});
