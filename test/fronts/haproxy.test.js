// What is particular to HAProxy's recipe. forward-auth.test.js has what every recipe must do.
import { once } from 'node:events';
import http2 from 'node:http2';
import { expect, test } from 'vitest';
import { as, consumer } from '../support/callers.js';
import { startGateway } from '../support/gateway.js';
import { launchHaproxy, startHaproxy } from '../support/haproxy.js';
import { call, rawSocket, sendRaw, startUpstream, statusesOf } from '../support/http.js';
import { startRecipeWith } from '../support/recipes.js';

async function behindHaproxy(policy) {
  const upstream = await startUpstream();
  const limiter = await startGateway({
    forwardAuth: 'haproxy',
    trustedProxies: ['127.0.0.1'],
    ...policy,
  });
  const weirgatePort = new URL(limiter.url).port;
  const { url } = await startHaproxy({ weirgatePort, upstreamPort: upstream.port });
  return { url, upstream };
}

const startRecipe = (...edits) => startRecipeWith(launchHaproxy, 'haproxy', ...edits);
const failOpen = (text) => text.replace('# http-request set-var', 'http-request set-var');

test('a refusal is passed on whole, and an admitted answer has every style of header', async () => {
  const refusal = { status: 418, headers: { 'x-why': '100% {limit}' }, body: 'Trop tôt' };
  const { url } = await behindHaproxy({
    headers: ['x-ratelimit', 'draft-11'],
    limits: { tea: { rate: '1/h', refusal } },
  });
  const quota = { 'x-ratelimit-remaining': '0', 'ratelimit-policy': '"tea";q=1;w=3600' };
  expect(await call(url)).toMatchObject({ status: 200, text: 'ok', headers: quota });
  const refused = await call(url, '/', { method: 'POST', body: 'a'.repeat(1000) });
  expect(refused).toMatchObject({
    status: 418,
    text: 'Trop tôt',
    headers: { ...quota, 'x-why': '100% tea', 'retry-after': expect.stringMatching(/^\d+$/) },
  });
  expect(refused.headers['x-weirgate-status']).toBeUndefined();
  expect(await call(url, '/', { method: 'HEAD' })).toMatchObject({ status: 418, text: '' });
});

test('the API is told who is calling, by Weirgate alone', async () => {
  const { url, upstream } = await behindHaproxy({
    consumers: consumer('ci', { tenant: 'acme' }),
    limits: { all: { rate: '9/h' } },
  });
  const claims = { 'X-Weirgate-Plan': 'gold', X_Weirgate_Tenant: 'a', 'x-weirgate-consumer': 'b' };
  const known = await call(url, '/', { headers: { ...claims, ...as('ci').headers } });
  await call(url, '/', { headers: claims });
  const told = upstream.requests.map(({ headers }) =>
    Object.fromEntries(Object.entries(headers).filter(([name]) => /weirgate/.test(name))),
  );
  expect(told).toEqual([{ 'x-weirgate-consumer': 'ci', 'x-weirgate-tenant': 'acme' }, {}]);
  expect(upstream.requests[0].headers['x-request-id']).toBe(known.headers['x-request-id']);
  expect(await statusesOf(url, { headers: { connection: 'x-weirgate-tenant' } })).toEqual([400]);
});

test('a large upload, a WebSocket handshake and HTTP/1.0 are each charged once', async () => {
  const { url } = await behindHaproxy({ limits: { all: { rate: '9/h' } } });
  const left = async (options) => (await call(url, '/', options)).headers['x-ratelimit-remaining'];
  expect(await left({ method: 'PUT', body: Buffer.alloc(2 ** 20) })).toBe('8');
  const handshake = {
    connection: 'upgrade',
    upgrade: 'websocket',
    'sec-websocket-key': 'dGhlIHNhbXBsZSBub25jZQ==',
  };
  expect(await left({ headers: handshake })).toBe('7');
  expect(await sendRaw(url, 'GET / HTTP/1.0\r\n\r\n')).toMatch(/x-ratelimit-remaining: 6/);
});

test('a WebSocket opens through it', async () => {
  const { url, upstream } = await behindHaproxy({ limits: { all: { rate: '9/h' } } });
  const switching =
    'HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=';
  upstream.server.on('upgrade', (_, socket) => socket.end(`${switching}\r\n\r\nhello`));
  const head =
    'Host: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==';
  const socket = rawSocket(url);
  socket.write(`GET / HTTP/1.1\r\n${head}\r\n\r\n`);
  await expect.poll(() => socket.received).toMatch(/^HTTP\/1.1 101.*hello$/s);
});

test('no odd request gets past a closed limit, even where the recipe fails open', async () => {
  const closed = '  closed: { rate: 0/s, match: { host: api.test, path: /admin } }\n';
  const { url, upstream } = await startRecipe(
    (policy) => policy.replace('limits:\n', `$&${closed}`),
    failOpen,
  );
  const plain = '/admin HTTP/1.1\r\nHost: api.test';
  for (const head of [
    '/admin HTTP/1.1\r\nHost: api.test:80#',
    'http://api.test/admin HTTP/1.1\r\nHost: api.test',
    'http://api.test/admin HTTP/1.1\r\nHost: other.test',
    'http://api.test/admin HTTP/1.0',
    '/admin HTTP/1.1\r\nHost: other.test\r\nX-Forwarded-Host: api.test',
    `${plain}\r\nConnection: x-original-uri, x-forwarded-for`,
    `${plain}\r\nX-Odd: \x01`,
    ...[94, 96, 98].map((count) => plain + '\r\nA: b'.repeat(count)),
    ...[7600, 12_000, 15_200].map((size) => plain.replace(' ', `?${'a'.repeat(size)} `)),
  ]) {
    const answer = await sendRaw(url, `GET ${head}\r\nConnection: close\r\n\r\n`);
    expect(answer, head.slice(0, 80)).toMatch(/^HTTP\/1.[01] 4/);
  }
  expect(upstream.requests.filter((request) => request.url.includes('admin'))).toEqual([]);
});

test('a query in a whole URL is not taken for its path', async () => {
  const { url } = await behindHaproxy({
    limits: { closed: { rate: '0/s' } },
    exempt: [{ path: '/healthz' }],
  });
  expect(await sendRaw(url, 'GET http://a?b=/healthz HTTP/1.0\r\n\r\n')).toMatch(/^HTTP\/1.0 403/);
});

test('callers cannot take the connections that the questions need', async () => {
  const { url } = await startRecipe(
    (policy) => policy.replace('limits:\n', '$&  closed: { rate: 0/s }\n'),
    // Otherwise the kernel would hold no more callers than the frontend's maxconn.
    (text) => text.replace('frontend web\n', '$&    backlog 512\n'),
  );
  // As many as the global maxconn, which the launcher scales down.
  const sockets = Array.from({ length: 200 }, () => rawSocket(url));
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  for (const socket of sockets) socket.write('GET / HTTP/1.0\r\n\r\n');
  for (const socket of sockets) expect(await socket.ended).toMatch(/^HTTP\/1.0 403/);
});

test('a caller that speaks HTTP/2 is limited by its host and path', async (context) => {
  const limits = { closed: { rate: '0/s', match: { host: '127.0.0.1', path: '/admin' } } };
  const session = http2.connect((await behindHaproxy({ limits })).url);
  context.onTestFinished(() => session.destroy());
  const statusOf = async (path) =>
    (await once(session.request({ ':path': path }).resume(), 'response'))[0][':status'];
  expect([await statusOf('/'), await statusOf('/admin?a')]).toEqual([200, 403]);
});

test('of many requests at once, exactly the limit is admitted', async () => {
  const { url } = await behindHaproxy({ limits: { all: { rate: '40/day' } } });
  const answers = await Promise.all(Array.from({ length: 100 }, () => call(url)));
  const count = (status) => answers.filter((answer) => answer.status === status).length;
  expect({ admitted: count(200), refused: count(429) }).toEqual({ admitted: 40, refused: 60 });
});

test.each([
  ['refuses traffic', (text) => text, 503],
  ['can let it through', failOpen, 200],
])('while Weirgate is down, the recipe %s', async (_, edit, status) => {
  // HAProxy waits this long before each of its retries.
  const { url, limiter, upstream } = await startRecipe(undefined, (text) =>
    edit(text).replace('timeout connect 1s', 'timeout connect 100ms'),
  );
  await limiter.stop();
  // A call on a connection that is just closing gets a 502.
  await expect
    .poll(() => statusesOf(url, { headers: { 'x-weirgate-plan': 'gold' } }))
    .toEqual([status]);
  expect(upstream.requests.filter(({ headers }) => headers['x-weirgate-plan'])).toEqual([]);
});

test('a request that is queued past the timeout is refused, even where the recipe fails open', async () => {
  const slow = '  slow: { rate: 1/h, queue: 1, match: { path: /slow } }\n';
  const { url, limiter } = await startRecipe(
    (policy) => policy.replace('limits:\n', `$&${slow}`),
    (text) => failOpen(text).replace('timeout server 30s', 'timeout server 200ms'),
  );
  await call(limiter.url, '/', {
    headers: { 'x-original-method': 'GET', 'x-original-uri': '/slow' },
  });
  expect(await statusesOf(url, '/slow')).toEqual([504]);
});

test("a 503 of Weirgate's own is a refusal, even where the recipe fails open", async () => {
  const slow = '  slow: { rate: 1/h, queue: 1, match: { path: /slow } }\n';
  const { url } = await startRecipe(
    (policy) => `${policy.replace('limits:\n', `$&${slow}`)}maxWaiting: 0`,
    failOpen,
  );
  await call(url, '/slow');
  expect((await call(url, '/slow')).json().error.code).toBe('TOO_MANY_WAITING');
});
