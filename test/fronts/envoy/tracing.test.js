import { promisify } from 'node:util';
import { Metadata } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { CALLER_SPAN, startCollector, TRACE_ID, traceparent } from '../../support/collector.js';
import { weirgate } from '../../support/processes.js';
import { descriptor, environmentFor, rulesRoot, startService, yearly } from './service.js';

const RULES = [{ key: 'user', rate_limit: yearly(1) }];

function askWith({ client }, headers) {
  const request = { domain: 'd', descriptors: [descriptor('user=secret')] };
  const metadata = Metadata.fromHttp2Headers(headers);
  return promisify(client.ShouldRateLimit).call(client, request, metadata);
}

async function stop(service) {
  service.child.kill();
  expect(await service.exit).toBe(0);
}

test("each call has a span in Envoy's trace, without its descriptors' values", async () => {
  const collector = await startCollector();
  const service = await startService(RULES, { ...collector.env, TRACING_ENABLED: 'true' });
  await askWith(service, { traceparent });
  await askWith(service, {
    'x-b3-traceid': TRACE_ID,
    'x-b3-spanid': CALLER_SPAN,
    'x-b3-sampled': '1',
  });
  await service.json(['user=secret']);
  await expect(service.ask([])).rejects.toThrow(/must not be empty/);
  const inTrace = {
    name: 'envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit',
    traceId: TRACE_ID,
    parentSpanId: CALLER_SPAN,
    resource: { 'service.name': 'RateLimit' },
  };
  const rpc = {
    'rpc.system.name': 'grpc',
    'rpc.response.status_code': 'OK',
    'weirgate.domain': 'd',
  };
  expect(await collector.received(4)).toMatchObject([
    { ...inTrace, attributes: { ...rpc, 'weirgate.allowed': true } },
    { ...inTrace, attributes: { ...rpc, 'weirgate.allowed': false, 'weirgate.limit': 'user' } },
    { name: 'POST', attributes: { 'url.path': '/json', 'http.response.status_code': 429 } },
    { isError: true, attributes: { 'error.type': 'UNKNOWN' } },
  ]);
  expect(JSON.stringify(collector.spans)).not.toContain('secret');
  expect(service.logs(/not heeded/)).toEqual([]);
});

test("the original's variables choose the protocol, the names and the sampling", async () => {
  const collector = await startCollector('grpc');
  const service = await startService(RULES, {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_SERVICE_NAME: 'other',
    TRACING_ENABLED: 'true',
    TRACING_EXPORTER_PROTOCOL: 'grpc',
    TRACING_SERVICE_NAME: 'limits',
    TRACING_SERVICE_NAMESPACE: 'edge',
    TRACING_SERVICE_INSTANCE_ID: 'pod-1',
    TRACING_SAMPLING_RATE: '0',
  });
  await askWith(service, {});
  await askWith(service, { traceparent });
  await stop(service);
  const resource = {
    'service.name': 'limits',
    'service.namespace': 'edge',
    'service.instance.id': 'pod-1',
  };
  expect(collector.spans).toMatchObject([{ traceId: TRACE_ID, resource }]);
});

test('an endpoint alone turns nothing on, as in the original', async () => {
  const collector = await startCollector();
  const service = await startService(RULES, collector.env);
  await askWith(service, { traceparent });
  await stop(service);
  expect(collector.spans).toEqual([]);
});

test('a bad tracing variable stops the start', async () => {
  const wrong = { TRACING_EXPORTER_PROTOCOL: 'udp', TRACING_SAMPLING_RATE: 'half' };
  const env = environmentFor(rulesRoot(RULES), { TRACING_ENABLED: 'true', ...wrong });
  const { code, stderr } = await weirgate(['envoy'], { env });
  expect(code).toBe(1);
  expect(stderr.match(/^\w+/gm)).toEqual(Object.keys(wrong));
});
