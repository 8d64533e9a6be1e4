import { once } from 'node:events';
import { constants } from 'node:http2';
import { createRequire } from 'node:module';
import grpc from '@grpc/grpc-js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { atOnce } from '../../support/fleet.js';
import { startGateway } from '../../support/gateway.js';
import { startUpstream } from '../../support/http.js';
import { connectHttp2, startHttp2Upstream } from '../../support/http2.js';

const { FairQueue } = createRequire(import.meta.url)('../../../dist/overload/fair-queue.js');
const { status: Status } = grpc;
const [serialize, deserialize] = [(text) => Buffer.from(text), String];
const methodOf = (name, requestStream, responseStream) => ({
  path: `/test.Echo/${name}`,
  requestStream,
  responseStream,
  requestSerialize: serialize,
  requestDeserialize: deserialize,
  responseSerialize: serialize,
  responseDeserialize: deserialize,
});
const SERVICE = {
  unary: methodOf('Unary', false, false),
  gather: methodOf('Gather', true, false),
  spread: methodOf('Spread', false, true),
  chat: methodOf('Chat', true, true),
};

function metadataOf(entries) {
  const metadata = new grpc.Metadata();
  for (const [name, value] of Object.entries(entries)) metadata.add(name, value);
  return metadata;
}

async function startService() {
  const calls = [];
  const server = new grpc.Server();
  server.addService(SERVICE, {
    unary(call, done) {
      calls.push(call);
      if (call.request === 'hang') return;
      if (call.request in Status) return done({ code: Status[call.request], details: 'as asked' });
      call.sendMetadata(
        metadataOf({ 'echo-bin': call.metadata.get('sent-bin')[0] ?? Buffer.alloc(0) }),
      );
      done(null, call.request, metadataOf({ 'x-cost': `${call.request.length}` }));
    },
    async gather(call, done) {
      done(null, (await call.toArray()).join(''));
    },
    async spread(call) {
      calls.push(Object.assign(call, { written: 0 }));
      for (; call.written < Number(call.request) && !call.cancelled; call.written++)
        if (!call.write('x'.repeat(10_000))) await once(call, 'drain');
      call.end();
    },
    chat(call) {
      calls.push(call);
      call.write('hello');
      call
        .on('data', (text) =>
          text === 'fail' ? call.emit('error', { code: Status.INTERNAL }) : call.write(text),
        )
        .on('end', () => call.end());
    },
  });
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (_, port) =>
      resolve(port),
    ),
  );
  onTestFinished(() => server.forceShutdown());
  return { server, calls, url: `http://127.0.0.1:${port}` };
}

async function setUp(policy, channelOptions, serverCount = 1) {
  const services = await atOnce(serverCount, startService);
  const gateway = await startGateway({ upstream: services.map(({ url }) => url), ...policy });
  const Client = grpc.makeGenericClientConstructor(SERVICE, 'Echo');
  const client = new Client(
    new URL(gateway.url).host,
    grpc.credentials.createInsecure(),
    channelOptions,
  );
  onTestFinished(() => client.close());
  const unary = (text, metadata = {}, options = {}) =>
    new Promise((resolve) => {
      const seen = {};
      client
        .unary(text, metadataOf(metadata), options, (_, reply) => Object.assign(seen, { reply }))
        .on('metadata', (head) => Object.assign(seen, { head: head.getMap() }))
        .on('status', ({ code, details, metadata }) =>
          resolve({ ...seen, code, details, trailers: metadata.getMap() }),
        );
    });
  return { services, calls: services[0].calls, gateway, client, unary };
}

test('all four kinds of call pass, with their metadata and trailers', async () => {
  const { client, unary } = await setUp();
  const bytes = Buffer.from([0, 255, 10]);
  expect(await unary('héllo', { 'sent-bin': bytes })).toMatchObject({
    code: Status.OK,
    reply: 'héllo',
    head: { 'echo-bin': bytes, 'x-ratelimit-remaining': '999' },
    trailers: { 'x-cost': '5' },
  });
  expect(await unary('NOT_FOUND')).toMatchObject({ code: Status.NOT_FOUND, details: 'as asked' });

  const gathered = await new Promise((resolve) => {
    const call = client.gather((_, reply) => resolve(reply));
    for (const part of ['a', 'b'.repeat(1e6), 'c']) call.write(part);
    call.end();
  });
  expect(gathered).toHaveLength(1e6 + 2);
  expect(await client.spread('300').toArray()).toHaveLength(300);

  const chat = client.chat();
  expect(await once(chat, 'data')).toEqual(['hello']);
  chat.write('again');
  expect(await once(chat, 'data')).toEqual(['again']);
  expect((await once(chat.end(), 'status'))[0].code).toBe(Status.OK);
});

test('a limit on a body does not wait for the end of a stream', async () => {
  const { client } = await setUp({ limits: { user: { rate: '9/h', by: 'body:user' } } });
  expect(
    await once(
      client.chat().on('error', () => {}),
      'data',
    ),
  ).toEqual(['hello']);
});

test('a call is matched by its path, and its refusal has the quota and the wait', async () => {
  const limits = {
    unary: { rate: '1/h', match: { path: '/test.Echo/Unary' }, refusal: { status: 503 } },
  };
  const { client, unary } = await setUp({ limits });
  await unary('a');
  const { code, details, trailers } = await unary('b');
  expect([code, trailers['x-ratelimit-remaining']]).toEqual([Status.RESOURCE_EXHAUSTED, '0']);
  expect(details).toMatch(/^RATE_LIMIT_EXCEEDED: Rate limit exceeded/);
  expect(Number(trailers['grpc-retry-pushback-ms'])).toBeGreaterThan(3_500_000);
  expect(await client.spread('1').toArray()).toHaveLength(1);
});

test('a client that retries waits for as long as a refusal tells it', async () => {
  const retryPolicy = {
    maxAttempts: 3,
    initialBackoff: '0.001s',
    maxBackoff: '0.001s',
    backoffMultiplier: 1,
    retryableStatusCodes: ['RESOURCE_EXHAUSTED'],
  };
  const config = {
    'grpc.service_config': JSON.stringify({
      methodConfig: [{ name: [{ service: 'test.Echo' }], retryPolicy }],
    }),
  };
  const { unary } = await setUp({ limits: { client: { rate: '1/s' } } }, config);
  expect([(await unary('a')).reply, (await unary('b')).reply]).toEqual(['a', 'b']);
});

test.each([
  ['UNAUTHENTICATED', { unknownCallers: 'refuse', jwt: { secret: 'x'.repeat(32) } }],
  [
    'UNIMPLEMENTED',
    { upstream: undefined, routes: { match: { path: '/other' }, upstream: 'http://127.0.0.1:1' } },
  ],
  ['UNAVAILABLE', { upstream: 'http://127.0.0.1:1' }],
])('our own answer is %s', async (name, policy) => {
  const { unary } = await setUp(policy);
  expect((await unary('a')).code).toBe(Status[name]);
});

test('a deadline goes on, less the time in a queue, and a cancellation arrives even with a slot held', async () => {
  const limits = {
    pace: { rate: '2/s', burst: 1, queue: 5 },
    slots: { algorithm: 'concurrency', max: 1 },
  };
  const { calls, unary, client } = await setUp({ limits });
  await unary('a');
  const deadline = Date.now() + 600_000;
  const call = client.unary('hang', { deadline }, () => {});
  await expect.poll(() => calls).toHaveLength(2);
  expect(calls[1].getDeadline() - Date.now()).toBeLessThan(599_900);
  call.cancel();
  await expect.poll(() => calls[1].cancelled).toBe(true);
  expect((await unary('b')).code).toBe(Status.OK);
});

test('refundOn takes statuses by name, and settle reads a trailer', async () => {
  const limits = {
    points: { rate: '100/day', refundOn: ['unavailable', 'INTERNAL'], settle: 'trailer:x-cost' },
  };
  const { unary, client } = await setUp({ limits });
  for (const text of ['UNAVAILABLE', 'NOT_FOUND', '7 chars']) await unary(text);
  const chat = client.chat();
  chat.write('fail');
  await once(chat.resume(), 'error');
  expect((await unary('a')).head['x-ratelimit-remaining']).toBe(`${100 - 1 - 7 - 1}`);
});

test('a call that its service resets at the deadline is not refunded as UNAVAILABLE', async () => {
  const service = await startHttp2Upstream(({ stream }) =>
    setTimeout(() => stream.close(constants.NGHTTP2_CANCEL), 30),
  );
  const limits = { client: { rate: '1/h', refundOn: ['UNAVAILABLE'] } };
  const { call } = connectHttp2((await startGateway({ upstream: service.url, limits })).url);
  const statusWith = async (timeout) => {
    const headers = { 'content-type': 'application/grpc', 'grpc-timeout': timeout };
    return Status[(await call('/a.B/C', { method: 'POST', headers })).headers['grpc-status']];
  };
  expect([await statusWith('1H'), await statusWith('10m'), await statusWith('10m')]).toEqual([
    'UNAVAILABLE',
    'DEADLINE_EXCEEDED',
    'RESOURCE_EXHAUSTED',
  ]);
});

const typed = (more) => ({
  method: 'POST',
  headers: { 'content-type': 'application/grpc', ...more },
});
const endWith = (name) => (stream) =>
  stream.respond(
    { 'content-type': 'application/grpc', 'grpc-status': Status[name] },
    { endStream: true },
  );
const later = (end) => (stream) => setTimeout(end, 20, stream);

test.each([
  ['a reset', '5m', later((stream) => stream.close(constants.NGHTTP2_CANCEL))],
  ['an early DEADLINE_EXCEEDED', '1S', endWith('DEADLINE_EXCEEDED')],
  ['a 504', '1S', (stream) => stream.respond({ ':status': 504 }, { endStream: true })],
  ['a late UNAVAILABLE', '5m', later(endWith('UNAVAILABLE'))],
])("%s at a caller's deadline is neither refunded nor overload", async (_, timeout, end) => {
  const endings = vi.spyOn(FairQueue.prototype, 'leave');
  onTestFinished(() => endings.mockRestore());
  const service = await startHttp2Upstream(({ stream }) => end(stream));
  const limits = {
    client: { rate: '1/h', refundOn: ['5xx', 'DEADLINE_EXCEEDED', 'UNAVAILABLE'] },
    backend: { algorithm: 'fair-queue' },
  };
  const { call } = connectHttp2((await startGateway({ upstream: service.url, limits })).url);
  await call('/a.B/C', typed());
  endings.mockClear();
  await call('/a.B/C', typed({ 'grpc-timeout': timeout }));
  expect(new Set(endings.mock.calls.map(([, ending]) => ending))).toEqual(new Set(['unknown']));
  await call('/a.B/C', typed());
  expect(service.requests).toHaveLength(2);
});

test.each([['1 m'], [['1H', '1m']]])('the deadline %j is refused', async (timeout) => {
  const { gateway, calls } = await setUp();
  const { headers } = await connectHttp2(gateway.url).call(
    '/test.Echo/Unary',
    typed({ 'grpc-timeout': timeout }),
  );
  expect([Status[headers['grpc-status']], calls]).toEqual(['INVALID_ARGUMENT', []]);
});

test.each([
  ['is typed as gRPC', { ...typed(), endStream: true }],
  ['has an unfinished body', { method: 'POST', endStream: false }],
])('a reset request that %s keeps its slot at a plain server for a while', async (_, options) => {
  const plain = await startHttp2Upstream(({ url }, response) => url === '/slow' || response.end());
  const upstream = { url: plain.url, protocol: 'http2', timeout: '1s' };
  const limits = { slots: { algorithm: 'concurrency', max: 1 } };
  const { open, call } = connectHttp2((await startGateway({ upstream, limits })).url);
  await call('/', typed());
  const leaving = new AbortController();
  open('/slow', { ...options, signal: leaving.signal });
  await expect.poll(() => plain.requests).toHaveLength(2);
  const cancelled = once(plain.requests[1].stream, 'close');
  leaving.abort();
  await cancelled;
  expect((await call()).status).toBe(429);
  await expect.poll(async () => (await call()).status, { timeout: 4000 }).toBe(200);
});

test('a call to a server that lacks HTTP/2 is charged', async () => {
  const { url } = await startUpstream();
  const { unary } = await setUp({ upstream: url, limits: { client: { rate: '1/h' } } });
  expect([(await unary('a')).code, (await unary('b')).code]).toEqual([
    Status.UNAVAILABLE,
    Status.RESOURCE_EXHAUSTED,
  ]);
});

test('a client that does not read holds the service back', async () => {
  const { gateway, calls } = await setUp();
  const headers = { 'content-type': 'application/grpc', te: 'trailers' };
  const call = connectHttp2(gateway.url)
    .open('/test.Echo/Spread', { method: 'POST', headers })
    .pause();
  call.end('\0\0\0\0\x06100000');
  const counts = [];
  const hasStopped = () =>
    counts.push(calls[0]?.written) > 1 && counts.at(-1) > 0 && counts.at(-1) === counts.at(-2);
  await expect.poll(hasStopped, { interval: 200 }).toBe(true);
  expect(calls[0].written).toBeLessThan(2000);
  call.resume();
  await expect.poll(() => calls[0].written).toBeGreaterThan(2000);
});

test('calls are spread over a pool, and go on while one of its servers stops', async () => {
  const { services, unary, client } = await setUp(undefined, undefined, 2);
  const chat = client.chat();
  await once(chat, 'data');
  const stopping = services.find(({ calls }) => calls.length > 0);
  const codes = await atOnce(4, async (caller) => {
    const seen = new Set();
    for (let i = 0; i < 40; i++) {
      if (caller === 0 && i === 20) stopping.server.tryShutdown(() => {});
      seen.add((await unary('a')).code);
    }
    return [...seen];
  });
  expect(codes.flat()).toEqual([0, 0, 0, 0]);
  expect(services.map(({ calls }) => calls.length > 10)).toEqual([true, true]);
  chat.write('still here');
  expect(await once(chat, 'data')).toEqual(['still here']);

  stopping.server.forceShutdown();
  expect((await once(chat, 'error'))[0].code).toBe(Status.UNAVAILABLE);
});

test('a stream gives up its seat in a fair queue at its head', async () => {
  const { client, unary } = await setUp({
    limits: { backend: { algorithm: 'fair-queue', max: 1 } },
  });
  await once(
    client.chat().on('error', () => {}),
    'data',
  );
  expect((await unary('a')).code).toBe(Status.OK);
});
