import { hash } from 'node:crypto';
import { join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { CALLER_SPAN, startCollector, TRACE_ID, traceparent } from '../support/collector.js';
import { tempFolder } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { startGateway } from '../support/gateway.js';
import { call, open, sendRaw, startUpstream, statusesOf } from '../support/http.js';
import { connectHttp2, startHttp2Upstream } from '../support/http2.js';
import { spawnGateway, weirgate } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

afterEach(() => vi.unstubAllEnvs());

async function traced(policy = {}, env = {}, { handler, protocol } = {}) {
  const [collector, upstream] = [await startCollector(protocol), await startUpstream(handler)];
  for (const [name, value] of Object.entries({ ...collector.env, ...env })) vi.stubEnv(name, value);
  const gateway = await startGateway(
    policy.forwardAuth ? policy : { upstream: upstream.url, ...policy },
  );
  return { collector, upstream, gateway, url: gateway.url };
}

describe('a span', () => {
  test("is in its caller's trace, and is the upstream's parent", async () => {
    const { collector, upstream, url } = await traced();
    const headers = {
      traceparent,
      tracestate: 'a=1',
      baggage: 'b=2',
      host: 'api.test:81',
      'user-agent': 'curl',
    };
    await call(url, '/things/1', { headers });
    const [span] = await collector.received(1);
    expect(span).toMatchObject({
      name: 'GET',
      kind: 2,
      traceId: TRACE_ID,
      parentSpanId: CALLER_SPAN,
      isError: false,
      resource: { 'service.name': 'weirgate' },
    });
    const [{ headers: got }] = upstream.requests;
    expect(got).toMatchObject({
      traceparent: `00-${TRACE_ID}-${span.spanId}-01`,
      tracestate: 'a=1',
      baggage: 'b=2',
    });
    expect(span.attributes).toEqual({
      'http.request.method': 'GET',
      'http.response.status_code': 200,
      'url.path': '/things/1',
      'url.scheme': 'http',
      'server.address': 'api.test',
      'server.port': 81,
      'client.address': '127.0.0.1',
      'network.peer.address': '127.0.0.1',
      'network.protocol.version': '1.1',
      'user_agent.original': 'curl',
      'weirgate.allowed': true,
      'weirgate.degraded': false,
      'weirgate.queued_ms': 0,
      'weirgate.request_id': got['x-request-id'],
    });
  });

  test('begins a trace when its caller names none that can be read', async () => {
    const { collector, upstream, url } = await traced();
    await call(url, '/', { headers: { traceparent: 'nonsense', tracestate: 'a=1' } });
    const [{ traceId, spanId, parentSpanId }] = await collector.received(1);
    expect(parentSpanId).toBeUndefined();
    expect(upstream.requests[0].headers.traceparent).toBe(`00-${traceId}-${spanId}-01`);
    expect(upstream.requests[0].headers.tracestate).toBeUndefined();
  });

  test('has the refusal and who was refused, and no secret', async () => {
    const key = 'wg_a-secret-key-of-some-length-0123456789';
    const { collector, url } = await traced({
      consumers: { app: { tenant: 'acme', keys: [`sha256:${hash('sha256', key)}`] } },
      limits: { session: { rate: '1/h', by: 'header:x-session' } },
    });
    const headers = { 'x-api-key': key, 'x-session': 'secret', cookie: 'a=secret' };
    const request = { path: '/a?token=secret', headers };
    expect(await statusesOf(url, request, request)).toEqual([200, 429]);
    await sendRaw(
      url,
      'GET ftp://me:secret@h/ HTTP/1.1\r\nHost: me:secret@h\r\nConnection: close\r\n\r\n',
    );
    const spans = await collector.received(3);
    expect(spans[1]).toMatchObject({
      isError: false,
      attributes: {
        'http.response.status_code': 429,
        'weirgate.allowed': false,
        'weirgate.cause': 'rate-limited',
        'weirgate.limit': 'session',
        'weirgate.consumer': 'app',
        'weirgate.tenant': 'acme',
        'weirgate.retry_after_ms': expect.any(Number),
      },
    });
    expect(spans[2].attributes['weirgate.cause']).toBe('BAD_REQUEST');
    expect(JSON.stringify(spans)).not.toContain('secret');
  });

  test.each([
    ['a leaky bucket', { algorithm: 'leaky-bucket', rate: '1/s', queue: 5 }],
    ['a fair queue', { algorithm: 'fair-queue', max: 1 }],
  ])('has the time queued in %s', async (_, limit) => {
    const handler = (_, response) => setTimeout(() => response.end(), 100);
    const { collector, url } = await traced({ limits: { queue: limit } }, {}, { handler });
    await Promise.all([call(url), call(url)]);
    const [first, second] = await collector.received(2);
    expect(first.attributes['weirgate.queued_ms']).toBe(0);
    expect(second.attributes['weirgate.queued_ms']).toBeGreaterThan(0);
  });

  test('says that it was decided without Redis', async () => {
    const redis = await forThisTest(startRedis());
    const { collector, url } = await traced({ store: `redis://${redis.address}` });
    await redis.stop();
    await call(url);
    expect((await collector.received(1))[0].attributes['weirgate.degraded']).toBe(true);
  });

  test('is an error when the upstream fails, and not when the caller leaves', async () => {
    const handler = (request) => request.url === '/broken' && request.socket.destroy();
    const { collector, upstream, url } = await traced({}, {}, { handler });
    const left = open(url, '/slow').end();
    await expect.poll(() => upstream.requests.length).toBe(1);
    left.socket.resetAndDestroy();
    await collector.received(1);
    await call(url, '/broken');
    expect(await collector.received(2)).toMatchObject([
      { isError: false, attributes: { 'weirgate.caller_left': true } },
      { isError: true, attributes: { 'error.type': '502' } },
    ]);
  });

  test("keeps little of a caller's text", async () => {
    const { collector, url } = await traced();
    const tracestate = Array.from({ length: 30 }, (_, i) => `k${i}=${'v'.repeat(100)}`).join();
    const headers = { traceparent, tracestate, 'user-agent': 'u'.repeat(9000) };
    await call(url, `/${'p'.repeat(4000)}`, { method: 'PURGE', headers });
    const [{ name, attributes, traceState }] = await collector.received(1);
    expect(name).toBe('HTTP');
    expect(attributes).toMatchObject({
      'http.request.method': '_OTHER',
      'http.request.method_original': 'PURGE',
    });
    expect(attributes['url.path']).toHaveLength(256);
    expect(attributes['user_agent.original']).toHaveLength(256);
    expect(traceState).toBe(tracestate.split(',').slice(0, 4).join());
  });

  test('of a gRPC call has its method, and its status from the upstream or from us', async () => {
    const service = await startHttp2Upstream((request, response) => {
      response.addTrailers({ 'grpc-status': request.headers['x-status'] });
      request.resume().on('end', () => response.end(Buffer.alloc(5)));
    });
    const { collector, url } = await traced({
      upstream: service.url,
      limits: { calls: { rate: '2/h' } },
    });
    const client = connectHttp2(url);
    for (const status of ['0', '14', '0']) {
      const headers = { traceparent, 'content-type': 'application/grpc', 'x-status': status };
      await client.call('/test.Echo/Say', { method: 'POST', headers, body: Buffer.alloc(5) });
    }
    const spans = await collector.received(3);
    expect(spans[0]).toMatchObject({
      name: 'test.Echo/Say',
      attributes: {
        'rpc.system.name': 'grpc',
        'rpc.method': 'test.Echo/Say',
        'network.protocol.version': '2',
      },
    });
    expect(spans).toMatchObject([
      { isError: false, attributes: { 'rpc.response.status_code': 'OK' } },
      { isError: true, attributes: { 'rpc.response.status_code': 'UNAVAILABLE' } },
      { isError: false, attributes: { 'rpc.response.status_code': 'RESOURCE_EXHAUSTED' } },
    ]);
    expect(service.requests[0].headers).toMatchObject({
      traceparent: `00-${TRACE_ID}-${spans[0].spanId}-01`,
      via: '2 weirgate',
    });
  });

  test('under forward auth describes the request that the proxy asks about', async () => {
    const { collector, url } = await traced({
      forwardAuth: 'caddy',
      trustedProxies: ['127.0.0.1'],
    });
    const headers = {
      traceparent,
      'x-forwarded-method': 'PUT',
      'x-forwarded-uri': '/a?b',
      'x-forwarded-for': '203.0.113.9',
    };
    await call(url, '/', { headers });
    expect((await collector.received(1))[0]).toMatchObject({
      name: 'PUT',
      parentSpanId: CALLER_SPAN,
      attributes: {
        'url.path': '/a',
        'client.address': '203.0.113.9',
        'http.response.status_code': 200,
        'weirgate.allowed': true,
      },
    });
  });
});

test('the decision log has the trace id, and replay reads it', async () => {
  const { gateway, url } = await traced({ decisionLog: 'all' });
  await call(url, '/', { headers: { traceparent } });
  await expect.poll(() => gateway.logs(/^request$/)).toMatchObject([{ traceId: TRACE_ID }]);
  const log = join(
    tempFolder({ 'decisions.log': `${gateway.lines.join('\n')}\n` }),
    'decisions.log',
  );
  const { code, stdout } = await weirgate(['replay', gateway.file, log, '--json']);
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ requests: 1 });
});

describe('the variables', () => {
  test.each(['http/protobuf', 'http/json', 'grpc'])('send spans by %s', async (protocol) => {
    const env = { OTEL_EXPORTER_OTLP_PROTOCOL: protocol };
    const { collector, url } = await traced({}, env, { protocol });
    await call(url, '/', { headers: { traceparent } });
    expect(await collector.received(1)).toMatchObject([{ traceId: TRACE_ID }]);
  });

  test('name the service, and the forms for traces come first', async () => {
    const own = await startCollector();
    const { url } = await traced(
      {},
      {
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${own.url}/own`,
        OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
        OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/protobuf',
        OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Bearer%20abc',
        OTEL_SERVICE_NAME: 'edge',
        OTEL_RESOURCE_ATTRIBUTES: 'deployment.environment.name=test',
      },
    );
    await call(url);
    const [{ resource }] = await own.received(1);
    expect(resource).toMatchObject({
      'service.name': 'edge',
      'deployment.environment.name': 'test',
    });
    expect(own.requests[0]).toMatchObject({
      url: '/own',
      headers: { authorization: 'Bearer abc' },
    });
  });

  test.each([
    [{}, ['/sampled', '/new']],
    [{ OTEL_TRACES_SAMPLER: 'always_on' }, ['/sampled', '/unsampled', '/new']],
    [
      { OTEL_TRACES_SAMPLER: 'parentbased_traceidratio', OTEL_TRACES_SAMPLER_ARG: '0' },
      ['/sampled'],
    ],
    [{ OTEL_TRACES_SAMPLER: 'traceidratio', OTEL_TRACES_SAMPLER_ARG: '0' }, []],
  ])('sample by %j, and tell the upstream', async (env, paths) => {
    const { collector, upstream, gateway, url } = await traced({}, env);
    await call(url, '/sampled', { headers: { traceparent } });
    await call(url, '/unsampled', { headers: { traceparent: traceparent.replace(/01$/, '00') } });
    await call(url, '/new');
    await gateway.stop();
    expect(collector.spans.map(({ attributes }) => attributes['url.path']).sort()).toEqual(
      paths.toSorted(),
    );
    const told = upstream.requests.filter(
      ({ headers }) => Number(`0x${headers.traceparent.slice(-2)}`) & 1,
    );
    expect(told.map((request) => request.url)).toEqual(paths);
  });

  test("choose B3, which replaces both of the caller's forms", async () => {
    const { collector, upstream, url } = await traced({}, { OTEL_PROPAGATORS: 'b3multi,baggage' });
    await call(url, '/', { headers: { b3: `${TRACE_ID}-${CALLER_SPAN}-1` } });
    const [{ spanId, parentSpanId }] = await collector.received(1);
    const [{ headers }] = upstream.requests;
    expect(parentSpanId).toBe(CALLER_SPAN);
    expect(headers).toMatchObject({ 'x-b3-traceid': TRACE_ID, 'x-b3-spanid': spanId });
    expect(Object.keys(headers).filter((name) => /^(b3|traceparent)$/.test(name))).toEqual([]);
  });

  test('that cannot be honoured are each named, and their defaults stand', async () => {
    const wrong = {
      OTEL_BSP_MAX_QUEUE_SIZE: 'many',
      OTEL_EXPORTER_OTLP_HEADERS: 'a-secret',
      OTEL_PROPAGATORS: 'xray,tracecontext',
      OTEL_RESOURCE_ATTRIBUTES: 'a=1,b',
      OTEL_SDK_DISABLED: 'perhaps',
      OTEL_TRACES_SAMPLER: 'jaeger_remote',
    };
    const { collector, gateway, url } = await traced({}, wrong);
    const [{ problems }] = gateway.logs(/without these values/);
    expect(problems.map((problem) => problem.split(':')[0]).sort()).toEqual(Object.keys(wrong));
    expect(gateway.lines.join()).not.toContain('a-secret');
    await call(url, '/', { headers: { traceparent } });
    expect(await collector.received(1)).toMatchObject([{ traceId: TRACE_ID }]);
  });

  test.each([
    ['OTEL_SDK_DISABLED', 'TRUE', false],
    ['OTEL_TRACES_EXPORTER', 'none', false],
    ['OTEL_EXPORTER_OTLP_ENDPOINT', '', false],
    ['OTEL_TRACES_EXPORTER', 'zipkin', true],
    ['OTEL_EXPORTER_OTLP_PROTOCOL', 'thrift', true],
    ['OTEL_EXPORTER_OTLP_ENDPOINT', '127.0.0.1:4318', true],
  ])(
    "%s=%s leaves tracing off, and the caller's trace as it came",
    async (name, value, isReported) => {
      const { upstream, gateway, url } = await traced({}, { [name]: value });
      await call(url, '/', { headers: { traceparent } });
      expect(upstream.requests[0].headers.traceparent).toBe(traceparent);
      const reported = gateway.logs(/tracing/).flatMap(({ problems }) => problems);
      expect(reported).toEqual(isReported ? [expect.stringContaining(name)] : []);
    },
  );
});

describe('a collector', () => {
  test('that refuses spans is logged once, and again when it is back', async () => {
    const { collector, gateway, url } = await traced();
    collector.status = 401;
    for (const count of [1, 2, 3]) {
      expect((await call(url)).status).toBe(200);
      await expect.poll(() => collector.requests.length).toBe(count);
    }
    collector.status = 200;
    await call(url);
    await expect
      .poll(() => gateway.logs(/collector/))
      .toMatchObject([{ level: 'warn', code: 401 }, { msg: 'the collector is back' }]);
  });

  test('that stalls holds up no request, and only a full queue of spans is kept for it', async () => {
    const env = { OTEL_BSP_MAX_QUEUE_SIZE: '4', OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1' };
    const { collector, gateway, url } = await traced({}, env);
    collector.status = 0;
    const held = new Promise((resolve) =>
      collector.server.once('request', (_, response) => resolve(response)),
    );
    expect(await statusesOf(url, ...Array(30).fill('/'))).toEqual(Array(30).fill(200));
    const response = await held;
    collector.status = 200;
    response.end();
    await gateway.stop();
    expect(collector.spans).toHaveLength(4);
  });
});

describe('the command', () => {
  test('loads no part of the SDK unless it is asked to', async () => {
    // Resolving any of its packages fails, as if they were not installed. prom-client needs the API.
    const hook = `export const resolve = (name, context, next) => next(name.replace(/^@opentelemetry.(?!api)/, 'absent-'), context)`;
    const folder = tempFolder({
      'hook.mjs': hook,
      'register.mjs': `import { register } from 'node:module'; register('./hook.mjs', import.meta.url);`,
    });
    const NODE_OPTIONS = `--import ${join(folder, 'register.mjs')}`;
    const [collector, { url: upstream }] = [await startCollector(), await startUpstream()];
    const [plain, asked] = await Promise.all([
      spawnGateway({ upstream }, { env: { NODE_OPTIONS } }),
      spawnGateway({ upstream }, { env: { NODE_OPTIONS, ...collector.env } }),
    ]);
    expect(plain.logs(/tracing/)).toEqual([]);
    expect(asked.logs(/tracing is off/)).toMatchObject([
      { advice: expect.stringContaining('optional') },
    ]);
    expect((await call(asked.url)).status).toBe(200);
  });

  test('sends the last spans of every worker when it stops', async () => {
    const [collector, upstream] = [await startCollector(), await startUpstream()];
    const redis = await forThisTest(startRedis());
    const gateway = await spawnGateway(
      { upstream: upstream.url, workers: 2, store: `redis://${redis.address}` },
      { env: { ...collector.env, OTEL_BSP_SCHEDULE_DELAY: '600000' } },
    );
    await statusesOf(gateway.url, ...Array(8).fill('/'));
    expect(await gateway.stop('SIGINT')).toBe(0);
    expect(collector.spans).toHaveLength(8);
    expect(
      new Set(collector.spans.map(({ resource }) => resource['service.instance.id'])).size,
    ).toBe(2);
  });

  test('stops without waiting out a collector that does not answer', async () => {
    const [collector, upstream] = [await startCollector(), await startUpstream()];
    collector.status = 0;
    const env = {
      ...collector.env,
      OTEL_EXPORTER_OTLP_TIMEOUT: '600000',
      OTEL_BSP_EXPORT_TIMEOUT: '600000',
    };
    const gateway = await spawnGateway({ upstream: upstream.url }, { env });
    await call(gateway.url);
    expect(await gateway.stop('SIGINT')).toBe(0);
    expect(gateway.logs(/did not take the last spans/)).toHaveLength(1);
  });
});
