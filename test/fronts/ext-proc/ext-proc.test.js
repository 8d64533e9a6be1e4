// These speak Envoy's side through grpc-js. test/peers/ext-proc.test.js has the real Envoy.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Client, credentials } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { expect, onTestFinished, test } from 'vitest';
import { consumer } from '../../support/callers.js';
import { certificate } from '../../support/files.js';
import { startGateway } from '../../support/gateway.js';
import { startUpstream, statusesOf } from '../../support/http.js';
import { seededDraws } from '../../support/random.js';
import { requestBody, requestHeaders, responseHeaders } from './messages.js';

const PROCESS = '/envoy.service.ext_proc.v3.ExternalProcessor/Process';
const same = (bytes) => bytes;
const Reply = protobuf
  .parse(`syntax = "proto3";
    message Reply { bytes requestHeaders = 1; bytes responseHeaders = 2; bytes requestBody = 3; Immediate immediate = 7; Time timeout = 10; }
    message Immediate { Time status = 1; } message Time { int32 value = 1; }`)
  .root.lookupType('Reply');

async function startProcessor(policy, channel = credentials.createInsecure()) {
  const node = await startGateway({ listen: undefined, extProc: '127.0.0.1:0', ...policy });
  const client = new Client(node.extProc.replace('127.0.0.1', 'localhost'), channel);
  onTestFinished(() => client.close());
  function begin() {
    const stream = client.makeBidiStreamRequest(PROCESS, same, same).on('error', () => {});
    const replies = stream[Symbol.asyncIterator]();
    /** Gives the status of an answer in the upstream's place, or the text of any other reply. */
    async function say(message) {
      if (message) stream.write(message);
      const { value } = await replies.next();
      return Reply.decode(value).immediate?.status.value ?? value.toString('latin1');
    }
    return { stream, say };
  }
  const statusOf = async (...request) => {
    const { say, stream } = begin();
    const reply = await say(requestHeaders(...request));
    stream.end();
    return typeof reply === 'number' ? reply : 200;
  };
  return { ...node, begin, statusOf };
}

test('shares its counters with a gateway in the same process', async () => {
  const node = await startProcessor({
    listen: '127.0.0.1:0',
    upstream: (await startUpstream()).url,
    consumers: consumer('ann', { tenant: 'acme' }),
    limits: { a: { rate: '2/h', by: 'tenant' } },
  });
  const headers = { 'x-api-key': 'key-ann' };
  const { say } = node.begin();
  expect(await say(requestHeaders(headers))).toMatch(/x-weirgate-tenant..acme/s);
  expect(await say(responseHeaders())).toMatch(/x-ratelimit-remaining..1/s);
  expect(await statusesOf(node.url, { headers }, { headers })).toEqual([200, 429]);
  expect(await node.statusOf(headers)).toBe(429);
});

test.each([
  ['192.0.2.1:5000', '198.51.100.N,192.0.2.1'],
  ['[2001:db8::1]:5000', '198.51.100.N,2001:db8::1'],
  ['127.0.0.1:5000', '198.51.100.N,10.0.0.7'],
])(
  "counts %s as the caller's proxy, with the hop that Envoy added left out",
  async (source, chain) => {
    const { statusOf } = await startProcessor({
      trustedProxies: 1,
      limits: { a: { rate: '1/h' } },
    });
    const from = (n) => statusOf({ 'x-forwarded-for': chain.replace('N', n) }, true, source);
    expect([await from(1), await from(2), await from(1)]).toEqual([200, 200, 429]);
  },
);

test('asks for a body that a limit reads, and lets nothing pass for a gRPC call', async () => {
  const { begin } = await startProcessor({ limits: { a: { rate: '1/h', by: 'body:id' } } });
  async function post(type, ...pieces) {
    const { say } = begin();
    let reply = await say(requestHeaders({ 'content-type': type }, false));
    for (const piece of pieces) reply = await say(requestBody(piece));
    return typeof reply === 'number' ? reply : 200;
  }
  const json = (id) => post('application/json', `{"id":${id}}`);
  expect([await json(1), await json(2), await json(1)]).toEqual([200, 200, 429]);
  expect(await post('application/grpc', '\0', '{\0"\0i\0d')).toBe(400);
});

test('frees a seat when its stream is cancelled, and asks for time for the request that waits', async () => {
  const { begin } = await startProcessor({
    limits: { q: { algorithm: 'fair-queue', max: 1, maxWait: '30s' } },
  });
  const [first, second] = [begin(), begin()];
  await first.say(requestHeaders());
  const asked = await second.say(requestHeaders());
  expect(Reply.decode(Buffer.from(asked, 'latin1')).timeout.value).toBe(32);
  first.stream.cancel();
  expect(await second.say()).toMatch(/x-request-id/);
});

test('fails a request whose caller Envoy does not name, and says what to set', async () => {
  const node = await startProcessor({});
  expect(await node.statusOf({}, true, '')).toBe(500);
  expect(node.lines.join()).toMatch(/add source.address to request_attributes/);
});

const fillers = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`x-${i}`, 'a']));

test.each([
  ['a request of 80 headers', 0, fillers(80), {}],
  ['a request of 95 headers', 1, fillers(95), {}],
  ['a request of 200 headers', 0, fillers(200), {}],
  ['a request of almost 60 KiB', 1, { cookie: 'a'.repeat(61_000) }, {}],
  ['a response of 95 headers', 1, {}, fillers(95)],
])("for %s, logs %i warnings of Envoy's header limits", async (_, count, request, response) => {
  const node = await startProcessor({ limits: { a: { rate: '1/h' } } });
  const { say } = node.begin();
  await say(requestHeaders(request));
  await say(responseHeaders(response));
  expect(node.logs(/limits on headers/)).toHaveLength(count);
});

test('serves on after damaged messages, and holds nothing for them', async () => {
  const node = await startProcessor({
    limits: { a: { algorithm: 'concurrency', max: 1, by: 'global' } },
  });
  const draw = seededDraws(30);
  for (let i = 0; i < 150; i++) {
    const messages = [requestHeaders({}, false), requestBody('{}'), responseHeaders()];
    const damaged = messages[draw(3)];
    damaged[draw(damaged.length)] = draw(256);
    const { stream } = node.begin();
    for (let n = 0; n < 3; n++) stream.write(messages[draw(4) ? n : draw(3)]);
    await new Promise((resolve) => stream.end().resume().on('status', resolve));
  }
  await expect.poll(node.statusOf).toBe(200);
  expect(node.logs(/internal error/)).toEqual([]);
});

test('with a ca, takes only clients that have a certificate', async () => {
  const { certFile: cert, keyFile: key } = certificate();
  const policy = { extProc: { listen: '127.0.0.1:0', tls: { cert, key, ca: cert } } };
  const [pem, keyPem] = [readFileSync(cert), readFileSync(key)];
  const known = await startProcessor(policy, credentials.createSsl(pem, keyPem, pem));
  expect(await known.statusOf()).toBe(200);
  const { stream } = (await startProcessor(policy, credentials.createSsl(pem))).begin();
  stream.write(requestHeaders());
  expect((await once(stream, 'error'))[0].message).toMatch(/UNAVAILABLE/);
});

test("a gRPC call that fails at its caller's own deadline is not refunded", async () => {
  const node = await startProcessor({ limits: { a: { rate: '1/h', refundOn: ['UNAVAILABLE'] } } });
  const grpc = { ':method': 'POST', 'content-type': 'application/grpc' };
  const failWithin = async (timeout) => {
    const { say } = node.begin();
    const reply = await say(requestHeaders({ ...grpc, 'grpc-timeout': timeout }));
    if (typeof reply === 'number') return reply;
    await say(responseHeaders({ 'grpc-status': '14' }, true));
    return 200;
  };
  const statuses = [];
  for (const timeout of ['1H', '1n', '1H', '+1n']) statuses.push(await failWithin(timeout));
  expect(statuses).toEqual([200, 200, 429, 400]);
});
