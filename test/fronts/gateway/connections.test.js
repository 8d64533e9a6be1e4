import { once } from 'node:events';
import { Agent } from 'node:http';
import { performance } from 'node:perf_hooks';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { HttpServer } from '../../../src/transport/server.ts';
import { certificate, policyFile } from '../../support/files.js';
import { forThisTest } from '../../support/fleet.js';
import { policyText, startGateway } from '../../support/gateway.js';
import { call, open, rawSocket, sendRaw, startUpstream } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { CLI, spawnGateway, start, whenListening } from '../../support/processes.js';
import { startRedis } from '../../support/redis-servers.js';

const GET = 'GET / HTTP/1.1\r\nhost: a\r\n\r\n';

async function connected(url, text = '') {
  const socket = rawSocket(url);
  await once(socket, 'connect');
  socket.write(text);
  if (text) await once(socket, 'data');
  return socket;
}

describe('at the limit of connections', () => {
  test('the longest idle go first, and that is logged', async () => {
    const upstream = await startUpstream();
    const gateway = await startGateway({ upstream: upstream.url, maxConnections: 3 });
    const [first, second, third] = await repeat(3, () => connected(gateway.url, GET));
    first.write(GET);
    await once(first, 'data');
    await connected(gateway.url, GET);
    await second.ended;
    expect([first.closed, third.closed]).toEqual([false, false]);
    await expect.poll(() => gateway.logs(/longest idle/).length).toBe(1);
  });

  test('a caller gets a 503 if all are busy, and is not charged', async () => {
    const held = [];
    const upstream = await startUpstream((_, response) => held.push(response));
    const { url } = await startGateway({ upstream: upstream.url, maxConnections: 2 });
    const busy = [call(url), call(url)];
    await expect.poll(() => held.length).toBe(2);
    expect((await call(url)).json().error.code).toBe('TOO_MANY_CONNECTIONS');
    for (const response of held.splice(0)) response.end();
    await Promise.all(busy);
    const next = call(url);
    await expect.poll(() => held.pop()?.end()).toBeDefined();
    expect((await next).headers['x-ratelimit-remaining']).toMatch(/^99[78]$/);
  });

  test.each([false, true])('few descriptors shut nobody out (TLS: %s)', async (isSecure) => {
    const [upstream, { cert, certFile, keyFile }] = [await startUpstream(), certificate()];
    const tls = isSecure ? { cert: certFile, key: keyFile } : undefined;
    const file = policyFile(policyText({ upstream: upstream.url, tls }));
    const command = ['-c', 'ulimit -n 200; exec "$@"', 'sh', process.execPath, CLI, 'serve', file];
    const gateway = await whenListening(start('sh', command));
    await repeat(400, () => connected(gateway.url));
    expect((await call(gateway.url, '/', { ca: cert })).status).toBe(200);
    expect(gateway.logs(/longest idle/)).not.toEqual([]);
  });
});

describe('a caller who shuts its sending side', () => {
  const slowEcho = (request, response) => setTimeout(() => request.pipe(response), 300);
  const POST = 'POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 4\r\n\r\n';

  test('after whole requests gets every answer', async () => {
    const { url } = await startGateway({ upstream: (await startUpstream(slowEcho)).url });
    expect(await rawSocket(url).end(`${POST}body${POST}more`).ended).toMatch(
      /^HTTP\/1.1 200 .*body.*\nHTTP\/1.1 200 .*more/s,
    );
  });

  test.each([{}, { 'content-length': 6 }])(
    'once its answer has begun gets the rest, with %j',
    async (headers) => {
      const upstream = await startUpstream((_, response) => {
        response.writeHead(200, headers).write('one');
        setTimeout(() => response.end('two'), 400);
      });
      const socket = await connected((await startGateway({ upstream: upstream.url })).url, GET);
      expect(await socket.end().ended).toMatch(/one(\r\n03\r\n)?two/);
    },
  );

  test('and has left is noticed over TLS too', async () => {
    const [upstream, { cert, certFile, keyFile }] = [await startUpstream(() => {}), certificate()];
    const { url } = await startGateway({
      upstream: upstream.url,
      tls: { cert: certFile, key: keyFile },
    });
    const request = open(url, '/', { ca: cert }).end();
    await expect.poll(() => upstream.requests.length).toBe(1);
    request.destroy();
    await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
  });

  test('during a TLS handshake is closed at once', async () => {
    const { certFile: cert, keyFile: key } = certificate();
    const { url } = await startGateway({ upstream: 'http://127.0.0.1:1', tls: { cert, key } });
    expect(await rawSocket(url).end('\x16\x03\x01').ended).toBe('');
  });

  test('within a body has hung up', async () => {
    const upstream = await startUpstream();
    const { url } = await startGateway({ upstream: upstream.url });
    expect(await rawSocket(url).end(`${POST}bo`).ended).toBe('');
    expect(upstream.requests.filter(({ complete }) => complete)).toEqual([]);
  });
});

test('any token is a method, and its letter case dodges no limit', async () => {
  const upstream = await startUpstream(({ method }, response) => response.end(method));
  const limits = { writes: { rate: '1/h', match: { method: ['POST', 'FETCH'] } } };
  const { url } = await startGateway({ upstream: upstream.url, limits });
  const send = (method) =>
    sendRaw(url, `${method} / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n`);
  expect(await send('QUERY')).toMatch(/^HTTP\/1.1 200.*QUERY/s);
  // Node, as the upstream, does not know this one.
  expect(await send('FETCH')).toMatch(/^HTTP\/1.1 400.*x-ratelimit-remaining: 0/s);
  expect(await send('pOsT')).toMatch(/^HTTP\/1.1 429/);
});

test('a bad chunk in a body that is on its way gets a 400, and the upstream never has a whole request', async () => {
  const upstream = await startUpstream();
  const socket = rawSocket((await startGateway({ upstream: upstream.url })).url);
  socket.write('POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n');
  await expect.poll(() => upstream.requests.length).toBe(1);
  socket.write(`0 \r\n\r\n${GET}`);
  expect(await socket.ended).toMatch(/^HTTP\/1.1 400/);
  await expect
    .poll(() => upstream.requests.map(({ socket, complete }) => [socket.destroyed, complete]))
    .toEqual([[true, false]]);
});

test.each([
  ['a head that never ends gets a 408', 'GET / HTTP/1.1\r\n', 60, /^HTTP\/1.1 408/],
  ['a silent upload is cut', 'PUT / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\nx', 60, /^$/],
  ['an idle connection is closed', `${GET}\r\n`, 620, /^HTTP\/1.1 204/],
])('%s in time', async (_, sent, seconds, received) => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  let now = 1;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  const answer = (exchange) =>
    exchange.body || exchange.send({ status: 204, headers: [], body: '' });
  const server = new HttpServer(undefined, answer, {});
  onTestFinished(() => {
    vi.useRealTimers();
    clock.mockRestore();
    return server.drain(0);
  });
  const url = await server.listen({ host: '127.0.0.1', port: 0 });
  const socket = rawSocket(url);
  await new Promise((resolve) => socket.write(sent, resolve));
  const pass = async (ms) => {
    // A whole call shows that the server has dealt with what came before it.
    await call(url);
    now += ms;
    vi.advanceTimersByTime(ms);
    await call(url);
  };
  await pass(seconds * 1000 - 1);
  expect(socket.readableEnded).toBe(false);
  await pass(2);
  expect(await socket.ended).toMatch(received);
});

test.each([1, 2])(
  'with drainDelay, SIGTERM reports not ready and serves on (%i processes)',
  async (workers) => {
    const upstream = await startUpstream();
    const store = workers > 1 ? (await forThisTest(startRedis())).url : undefined;
    const gateway = await spawnGateway({
      upstream: upstream.url,
      admin: { listen: '127.0.0.1:0' },
      drainDelay: '4s',
      workers,
      store,
    });
    const { admin } = gateway.logs(/^listening/)[0];
    expect((await call(admin, '/readyz')).status).toBe(200);
    gateway.child.kill('SIGTERM');
    await expect.poll(async () => (await call(admin, '/readyz')).status).toBe(503);
    const agent = new Agent({ keepAlive: true });
    await expect
      .poll(() => call(gateway.url, '/', { agent }))
      .toMatchObject({ status: 200, headers: { connection: 'close' } });
    expect(await gateway.exit).toBe(0);
  },
);
