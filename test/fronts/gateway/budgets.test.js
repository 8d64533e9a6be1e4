// One address tries to take the gateway, and another must still be served.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { faultOf } from '../../support/admin.js';
import { certificate } from '../../support/files.js';
import { startGateway } from '../../support/gateway.js';
import { call, open, rawSocket, startUpstream } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { spawnGateway } from '../../support/processes.js';

const MIB = 2 ** 20;
const OTHER = { localAddress: '127.0.0.2' };
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const MULTIPART = { 'content-type': 'multipart/form-data; boundary=b' };
const login = { method: 'POST', path: '/login' };
const LOGIN = {
  guesses: { rate: '5/15min', by: ['ip', 'body:username'], match: login },
  spraying: { rate: '30/15min', by: 'ip', match: login },
};
const BY_NAME = { names: { rate: '1000/h', by: 'body:username', match: login } };

async function setUp(settings, handler, start = startGateway) {
  const upstream = await startUpstream(handler);
  const gateway = await start({ upstream: upstream.url, ...settings });
  const post = (body, options) => call(gateway.url, '/login', { method: 'POST', body, ...options });
  const logIn = async (username, options) =>
    (await post(JSON.stringify({ username }), options)).status;
  /** Sends these bytes on a connection of its own, and leaves that open. */
  const begin = async (text) => {
    const socket = rawSocket(gateway.url);
    await new Promise((resolve) => socket.write(text, 'latin1', resolve));
    return socket;
  };
  /** Begins a login, and resolves once the gateway waits for its body. */
  const stall = async (headers = '') => {
    const socket = await begin(headOf(2, `${headers}expect: 100-continue\r\n`));
    await expect.poll(() => socket.received).toMatch(/Continue/);
    socket.received = '';
    return socket;
  };
  return { upstream, gateway, post, logIn, begin, stall };
}

const headOf = (length, more = '') =>
  `POST /login HTTP/1.1\r\nhost: a\r\n${more}content-length: ${length}\r\n\r\n`;
const answered = (sockets, status) =>
  sockets.filter(({ received }) => received.startsWith(`HTTP/1.1 ${status}`)).length;
const peakMiBOf = ({ child }) =>
  /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] / 1024;

describe('memory', () => {
  test.each([
    ['a limit by the body', BY_NAME],
    ['a limit on DELETE', { deletes: { rate: '1000/h', match: { method: 'DELETE' } } }],
  ])('stays bounded for 120 tiny Brotli bodies with huge windows, under %s', async (_, limits) => {
    const { gateway, post, logIn } = await setUp({ limits }, undefined, spawnGateway);
    const params = { [constants.BROTLI_PARAM_LGWIN]: 24, [constants.BROTLI_PARAM_QUALITY]: 5 };
    const bomb = brotliCompressSync(Buffer.alloc(16 * MIB, ' '), { params });
    const flood = Array.from({ length: 120 }, () =>
      post(bomb, { headers: { 'content-encoding': 'br' } }),
    );
    expect(await logIn('ann', OTHER)).toBe(200);
    await Promise.all(flood);
    expect(peakMiBOf(gateway)).toBeLessThan(300);
  });

  test('for bodies is taken from the address that holds the most', async () => {
    const { gateway, begin } = await setUp({
      limits: BY_NAME,
      maxBody: '1MiB',
      maxBuffered: '4MiB',
    });
    const body = JSON.stringify({ username: 'ann', pad: 'x'.repeat(900_000) });
    const other = open(gateway.url, '/login', { method: 'POST', ...OTHER });
    await new Promise((resolve) => other.write(body.slice(0, -1), resolve));
    // Each of these is smaller than the other address's one.
    const flood = await repeat(20, () => begin(headOf(500_000) + ' '.repeat(400_000)));
    await expect.poll(() => answered(flood, 503)).toBeGreaterThanOrEqual(15);
    const [response] = await once(other.end('}'), 'response');
    expect(response.statusCode).toBe(200);
  });

  test('of a body is given back once it is sent on', async () => {
    const settings = { limits: BY_NAME, maxBody: '1MiB', maxBuffered: '3MiB' };
    const { gateway, upstream } = await setUp(settings, (request) => request.resume());
    await repeat(10, async (i) => {
      open(gateway.url, '/login', { method: 'POST' }).end(' '.repeat(MIB));
      await expect.poll(() => upstream.requests[i]?.complete).toBe(true);
    });
    expect(upstream.requests.filter(({ socket }) => socket.destroyed)).toEqual([]);
  });

  test('of a response is given back once it has gone out, though TLS sends it later', async () => {
    const { cert, certFile, keyFile } = certificate();
    const tls = { cert: certFile, key: keyFile };
    const { gateway } = await setUp(
      { tls, maxBody: '1KiB', maxBuffered: '100KiB' },
      (_, response) => response.end(Buffer.alloc(12_000)),
    );
    await repeat(20, () => {
      const agent = new Agent({ ca: cert, keepAlive: true });
      onTestFinished(() => agent.destroy());
      return call(gateway.url, '/', { agent });
    });
    expect(gateway.logs(/at maxBuffered/)).toEqual([]);
  });

  test('for heads that never end is bounded', async () => {
    const { gateway, begin } = await setUp({ maxBuffered: '1MiB' });
    const other = rawSocket(gateway.url, OTHER);
    other.write(`GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\nx: ${'x'.repeat(60_000)}`);
    const flood = await repeat(100, () => begin(`GET / HTTP/1.1\r\nx: ${'x'.repeat(40_000)}`));
    await expect.poll(() => answered(flood, 503)).toBeGreaterThanOrEqual(75);
    other.write('\r\n\r\n');
    expect(await other.ended).toMatch(/^HTTP\/1.1 200/);
    expect(gateway.logs(/at maxBuffered/)).toHaveLength(1);
  });

  test('for responses that are not read is bounded', async () => {
    const endless = (_, response) => {
      const more = () => response.write(Buffer.alloc(2 ** 16)) && setImmediate(more);
      response.on('drain', more);
      more();
    };
    const { upstream, begin } = await setUp({ maxBuffered: '200KiB' }, endless);
    await repeat(20, async () => (await begin('GET / HTTP/1.1\r\nhost: a\r\n\r\n')).pause());
    await expect
      .poll(() => upstream.requests.filter(({ socket }) => socket.destroyed).length)
      .toBeGreaterThanOrEqual(8);
  });

  test('a key that grows when it is normalised is read once for a long list', async () => {
    const { post } = await setUp({ limits: BY_NAME });
    const body = gzipSync(`{"${'\ufdfa'.repeat(16)}":[${'0,'.repeat(520_000)}0],"username":"a"}`);
    expect((await post(body, { headers: { 'content-encoding': 'gzip' } })).status).toBe(200);
  });
});

describe('a body that never ends', () => {
  test('is charged when its head arrives', async () => {
    const { begin, logIn } = await setUp({ limits: LOGIN });
    const flood = await repeat(40, () => begin(`${headOf(100)}{`));
    await expect.poll(() => answered(flood, 429)).toBe(10);
    expect(await logIn('ann')).toBe(429);
    expect(await logIn('ann', OTHER)).toBe(200);
  });

  test('gives its connection up to another address', async () => {
    const { gateway, stall, logIn } = await setUp({ limits: BY_NAME, maxConnections: 10 });
    const flood = await repeat(10, () => stall());
    expect(await logIn('bob')).toBe(503);
    expect(await logIn('ann', OTHER)).toBe(200);
    await expect.poll(() => answered(flood, 503)).toBe(1);
    expect(gateway.logs(/client with the most/)).toHaveLength(1);
  });

  test('counts against its client, and not against the proxy that it came through', async () => {
    const settings = { limits: BY_NAME, maxConnections: 10, trustedProxies: 1 };
    const { stall, logIn } = await setUp(settings);
    const from = (ip) => stall(`x-forwarded-for: ${ip}\r\n`);
    const slow = await from('192.0.2.1');
    const flood = await repeat(9, () => from('192.0.2.66'));
    expect(await logIn('ann')).toBe(200);
    await expect.poll(() => answered(flood, 503)).toBe(1);
    slow.write('{}');
    await expect.poll(() => slow.received).toMatch(/^HTTP\/1.1 200/);
  });

  test('cannot save up tokens, to be refunded after the bucket has refilled', async () => {
    const limits = {
      address: { rate: '3/1200ms' },
      never: { rate: '0/h', by: 'body:username', match: login },
    };
    const { gateway, begin } = await setUp({ limits });
    const saved = await repeat(3, () => begin(`${headOf(2)}{`));
    await sleep(1300);
    const started = performance.now();
    const admitted = async () =>
      (await repeat(4, () => call(gateway.url))).filter(({ status }) => status === 200).length;
    const first = await admitted();
    for (const socket of saved) socket.write('}');
    await expect.poll(() => answered(saved, 403)).toBe(3);
    const total = first + (await admitted());
    expect(total).toBeLessThanOrEqual(3 + (performance.now() - started) / 400);
  });
});

test('a full queue takes a place from the address that has the most', async () => {
  const limits = { slow: { rate: '1/h', burst: 1, queue: 100, by: 'global' } };
  const { gateway, begin } = await setUp({ limits, maxWaiting: 4 });
  await call(gateway.url);
  const flood = await repeat(5, () => begin('GET / HTTP/1.1\r\nhost: a\r\n\r\n'));
  await expect.poll(() => answered(flood, 503)).toBe(1);
  const other = rawSocket(gateway.url, OTHER);
  other.write('GET / HTTP/1.1\r\nhost: a\r\n\r\n');
  await expect.poll(() => answered(flood, 503)).toBe(2);
  expect(other.received).toBe('');
});

describe('a refused upload', () => {
  const limits = { none: { rate: '0/h' } };

  test('is told that its connection will close, which it does though the upload goes on', async () => {
    const { begin } = await setUp({ limits });
    const socket = await begin('POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n');
    socket.allowHalfOpen = true;
    const sending = setInterval(() => socket.write('1\r\nx\r\n'.repeat(1000)), 5);
    expect(await socket.ended.finally(() => clearInterval(sending))).toMatch(
      /^HTTP\/1.1 403.*connection: close/s,
    );
  });

  test('keeps its connection if it is short', async () => {
    const socket = await (await setUp({ limits })).begin(headOf(1000));
    await expect.poll(() => socket.received).toMatch(/^HTTP\/1.1 403/);
    socket.write(`${'x'.repeat(1000)}GET / HTTP/1.1\r\nhost: a\r\n\r\n`);
    await expect.poll(() => socket.received.match(/HTTP\/1.1 403/g)).toHaveLength(2);
  });
});

describe('a slot', () => {
  const one = { algorithm: 'concurrency', max: 1, by: 'global' };
  const statusOf = async ({ url }, options) => (await call(url, '/next', options)).status;

  async function hangUp(send, options = { method: 'POST' }) {
    const held = [];
    const { gateway } = await setUp({ limits: { one } }, (request, response) =>
      request.url === '/next' ? response.end() : held.push(response),
    );
    const request = open(gateway.url, '/', options);
    send(request);
    await expect.poll(() => held).toHaveLength(1);
    request.destroy();
    return { gateway, held };
  }

  test('is held after a hang-up until the answer begins', async () => {
    const { gateway, held } = await hangUp((request) => request.end());
    // The gateway takes 100 ms to be sure that a caller has left.
    await sleep(300);
    expect(await statusOf(gateway)).toBe(429);
    held[0].write('the first of many');
    await expect.poll(() => held[0].destroyed).toBe(true);
    expect(await statusOf(gateway)).toBe(200);
  });

  test('is freed when the upstream drops an upload that was cut short', async () => {
    const { gateway, held } = await hangUp((request) => request.write('x'));
    await expect.poll(() => statusOf(gateway)).toBe(200);
    expect(held[0].req.complete).toBe(false);
    expect(gateway.logs(/upstream failed/)).toEqual([]);
  });

  test('is not freed by a GET that promises a body and leaves, as its handler works on', async () => {
    const options = { headers: { 'content-length': 1 } };
    const { gateway, held } = await hangUp((request) => request.flushHeaders(), options);
    await sleep(300);
    expect(await statusOf(gateway)).toBe(429);
    held[0].end();
    await expect.poll(() => statusOf(gateway)).toBe(200);
  });

  test("is freed at the upstream's timeout", async () => {
    const upstream = await startUpstream((request, response) => {
      if (request.url === '/next') response.end();
    });
    const gateway = await startGateway({
      upstream: { url: upstream.url, timeout: '1s' },
      limits: { one },
    });
    const request = open(gateway.url).end();
    await expect.poll(() => upstream.requests).toHaveLength(1);
    request.destroy();
    await expect.poll(() => statusOf(gateway)).toBe(200);
    expect(upstream.requests[0].socket.destroyed).toBe(true);
  });

  test('is held while a dropped stream is read on for its usage', async () => {
    const streams = [];
    const limits = { one, tokens: { rate: '1000000/h', tokens: 'total' } };
    const { gateway } = await setUp({ limits }, (_, response) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.write('data: {"type":"response.created"}\n\n');
      streams.push(response);
    });
    const body = JSON.stringify({ previous_response_id: 'r', input: 'hi', stream: true });
    const dropAtFirstEvent = async () => {
      const request = open(gateway.url, '/v1/responses', { method: 'POST' }).end(body);
      const [response] = await once(request, 'response');
      request.destroy();
      await sleep(30);
      return response.statusCode;
    };
    expect(await repeat(10, dropAtFirstEvent)).toEqual([200, ...Array(9).fill(429)]);
    const usage = { input_tokens: 5, output_tokens: 5 };
    streams[0].end(
      `data: ${JSON.stringify({ type: 'response.completed', response: { usage } })}\n\n`,
    );
    await expect.poll(dropAtFirstEvent).toBe(200);
  });
});

test('a refusal by the head gives the wait of the limits that need no body, as the manual says', async () => {
  const limits = { address: { rate: '1/min' }, name: { rate: '1/h', by: 'body:username' } };
  const { post, logIn } = await setUp({ limits });
  await logIn('ann');
  const { limit, retryAfter } = (await post('{"username":"ann"}')).json().error;
  expect([limit, retryAfter <= 60]).toEqual(['address', true]);
  expect(readFileSync('README.md', 'utf8')).toMatch(/Retry-After is true[^*]*\*\*[^*]*body/);
});

describe('under a limit on DELETE', () => {
  const limits = { deletes: { rate: '2/h', match: { method: 'DELETE' } } };
  const file = '--b\r\ncontent-disposition: form-data; name="f"; filename="f"\r\n\r\n';
  const method = '\r\n--b\r\ncontent-disposition: form-data; name="_method"\r\n\r\nDELETE';
  const deleting = async ({ url }) => (await call(url, '/', { method: 'DELETE' })).status;

  test('large uploads pass without being held, and are not charged', async () => {
    const { gateway, upstream } = await setUp({ limits, maxBody: '1MiB' });
    await repeat(3, async (i) => {
      const request = open(gateway.url, '/', { method: 'POST', headers: MULTIPART });
      request.write(file + 'x'.repeat(200_000));
      await expect.poll(() => upstream.requests).toHaveLength(i + 1);
      request.end(`${'x'.repeat(4 * MIB)}\r\n--b--\r\n`);
      expect((await once(request, 'response'))[0].statusCode).toBe(200);
    });
    expect(await repeat(3, () => deleting(gateway))).toEqual([200, 200, 429]);
  });

  test.each([
    ['multipart', MULTIPART, `${file}${'x'.repeat(MIB)}${method}\r\n--b--\r\n`],
    ['early in the rest', FORM, `a=${'x'.repeat(MIB)}&_method=delete&b=${'x'.repeat(MIB)}`],
  ])('a late _method is charged, and cuts the request if refused: %s', async (_, headers, body) => {
    const { gateway, upstream, post } = await setUp({ limits });
    expect((await post(body, { headers })).status).toBe(200);
    expect(await deleting(gateway)).toBe(200);
    expect(faultOf(await post(body, { headers }))).toEqual([429, 'RATE_LIMIT_EXCEEDED']);
    await expect.poll(() => upstream.requests[2].socket.destroyed).toBe(true);
    expect(upstream.requests.map(({ complete }) => complete)).toEqual([true, true, false]);
  });

  test('a late _method that is refused refunds nothing, since the upstream has begun its work', async () => {
    const { gateway, upstream } = await setUp({
      limits: { ...limits, posts: { rate: '3/h', match: { method: 'POST' } } },
    });
    await repeat(2, () => deleting(gateway));
    const refusals = await repeat(4, async (i) => {
      const request = open(gateway.url, '/', { method: 'POST', headers: FORM });
      const responded = once(request, 'response');
      request.write(`a=${'x'.repeat(100_000)}`);
      if (i < 3) await expect.poll(() => upstream.requests).toHaveLength(3 + i);
      request.end('&_method=delete');
      const [response] = await responded;
      return (await json(response)).error.limit;
    });
    expect(refusals).toEqual(['deletes', 'deletes', 'deletes', 'posts']);
  });

  test('files that are being uploaded hold next to nothing of the budget', async () => {
    const { gateway, upstream } = await setUp({ limits, maxBody: '1MiB', maxBuffered: '3MiB' });
    const uploads = await repeat(20, async (i) => {
      const request = open(gateway.url, '/', { method: 'POST', headers: MULTIPART });
      const responded = once(request, 'response');
      request.write(`${method.slice(2).replace('DELETE', 'PUT')}\r\n${file}${'x'.repeat(200_000)}`);
      await expect.poll(() => upstream.requests).toHaveLength(i + 1);
      return { request, responded };
    });
    for (const { request, responded } of uploads) {
      request.end('\r\n--b--\r\n');
      expect((await responded)[0].statusCode).toBe(200);
    }
  });

  test('an upload that is given up is not taken for one', async () => {
    const { gateway, begin } = await setUp({ limits, decisionLog: 'all' });
    for (const socket of await repeat(3, () => begin(`${headOf(100)}a=1`))) socket.destroy();
    await expect.poll(() => gateway.logs(/^request$/)).toHaveLength(3);
    expect(await deleting(gateway)).toBe(200);
  });
});
