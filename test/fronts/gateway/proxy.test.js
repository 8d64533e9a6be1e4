import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { certificate } from '../../support/files.js';
import { startGateway } from '../../support/gateway.js';
import { call, open, rawSocket, sendRaw, startUpstream, statusesOf } from '../../support/http.js';
import { repeat } from '../../support/limits.js';

async function setUp(handler, settings) {
  const upstream = await startUpstream(handler);
  const gateway = await startGateway({ upstream: upstream.url, ...settings });
  return { upstream, gateway, url: gateway.url };
}

const echo = (request, response) => request.pipe(response);
const ONE_AN_HOUR = { limits: { client: { rate: '1/h' } } };

describe('a request', () => {
  test('arrives with its method, path and body as sent', async () => {
    const { url, upstream } = await setUp(echo);
    const body = randomBytes(3_000_000);
    const path = '//A/%2e%2e/b;c/../d?x=%zz&y=/';
    for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
      expect((await call(url, path, { method: 'PATCH', body, headers })).bytes.equals(body)).toBe(
        true,
      );
    }
    expect(upstream.requests[0]).toMatchObject({
      method: 'PATCH',
      url: path,
      headers: { 'content-length': '3000000' },
    });
  });

  test("loses its hop-by-hop headers, and cannot strip or forge the gateway's", async () => {
    const { url, upstream } = await setUp();
    const headers = {
      host: 'api.test',
      connection: 'close, X-Hop, X-Forwarded-For, x-forwarded-proto, Host',
      'x-hop': '1',
      te: 'trailers',
      'proxy-authorization': 'Basic x',
      'x-forwarded-for': '192.0.2.1',
      x_forwarded_for: '192.0.2.1',
      'x-forwarded-host': 'forged',
      'x-forwarded-port': '1',
      'x-real-ip': '192.0.2.1',
      forwarded: 'for=192.0.2.1',
      accept: ['a', 'b'],
    };
    await call(url, '/', { headers });
    expect(upstream.requests[0].headers).toEqual({
      host: 'api.test',
      connection: 'keep-alive',
      via: '1.1 weirgate',
      accept: 'a, b',
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-host': 'api.test',
      'x-forwarded-proto': 'http',
      'x-request-id': expect.any(String),
    });
  });

  test('keeps what a trusted proxy says', async () => {
    const { url, upstream } = await setUp(undefined, { trustedProxies: 1 });
    const headers = {
      'x-forwarded-host': 'a.test',
      'x-forwarded-proto': 'https',
      'x-forwarded-port': '443',
    };
    await call(url, '/', { headers: { ...headers, 'x-forwarded-for': '192.0.2.1' } });
    expect(upstream.requests[0].headers).toMatchObject({
      ...headers,
      'x-forwarded-for': '192.0.2.1, 127.0.0.1',
    });
  });

  test('that expects 100 Continue gets it only if it is admitted', async () => {
    const { url } = await setUp(echo, ONE_AN_HOUR);
    const head = 'PUT / HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n';
    const socket = rawSocket(url);
    socket.write(head);
    await expect.poll(() => socket.received).toBe('HTTP/1.1 100 Continue\r\n\r\n');
    socket.write('body');
    await expect.poll(() => socket.received).toMatch(/200 OK.*body/s);
    expect(await sendRaw(url, head)).toMatch(/^HTTP\/1.1 429/);
  });

  test('with a whole URL is limited by its path, and goes to the upstream alone', async () => {
    const { url, upstream } = await setUp(undefined, {
      limits: { a: { rate: '1/h', match: { path: '/a' } } },
    });
    expect(await statusesOf(url, 'http://api.test/a?b', '/a')).toEqual([200, 429]);
    expect(upstream.requests[0]).toMatchObject({ url: '/a?b', headers: { host: 'api.test' } });
  });

  test('takes the first route that matches', async () => {
    const [a, b] = await repeat(2, (i) =>
      startUpstream((_, response) => response.end(`upstream ${i}`)),
    );
    const { url } = await startGateway({
      routes: [
        { match: { path: '/users/*', method: 'GET' }, upstream: a.url },
        { match: { host: 'b.test' }, upstream: { url: b.url, preserveHost: false } },
      ],
    });
    const headers = { host: 'b.test' };
    expect((await call(url, '/Users/1', { headers })).text).toBe('upstream 0');
    expect((await call(url, '/users/../x', { headers })).text).toBe('upstream 1');
    expect(b.requests[0].headers.host).toBe(`127.0.0.1:${b.port}`);
    expect((await call(url, '/x')).json().error.code).toBe('NO_ROUTE');
  });
});

describe('a response', () => {
  test('keeps its status, bytes, cookies and trailers, and loses its hop-by-hop headers', async () => {
    const body = gzipSync('hello');
    const cookies = ['a=1; Expires=Wed, 01 Jan 2042 00:00:00 GMT', 'b=2'];
    const { url } = await setUp((_, response) => {
      response.writeEarlyHints({ link: '</a.css>; rel=preload' });
      response.writeHead(418, 'Short And Stout', {
        'set-cookie': cookies,
        'content-encoding': 'gzip',
        connection: 'x-hop',
        'x-hop': '1',
      });
      response.addTrailers({ 'x-sum': '5' });
      response.end(body);
    });
    const answer = await call(url);
    expect(answer).toMatchObject({
      status: 418,
      statusMessage: 'Short And Stout',
      bytes: body,
      headers: { 'set-cookie': cookies, 'content-encoding': 'gzip' },
      trailers: { 'x-sum': '5' },
    });
    expect(answer.headers['x-hop']).toBeUndefined();
  });

  test.each(['content-length: 2\r\n', ''])(
    'keeps non-ASCII header bytes, with %j',
    async (length) => {
      const header = Buffer.from(
        'content-disposition: attachment; filename="é文.txt"\r\n',
      ).toString('latin1');
      const { url } = await setUp(({ socket }) =>
        socket.end(`HTTP/1.1 200 OK\r\n${length}${header}\r\nok`, 'latin1'),
      );
      expect(
        await sendRaw(url, 'GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n'),
      ).toContain(header);
    },
  );

  test('may have no body, or go to an HTTP/1.0 caller', async () => {
    const { url } = await setUp((request, response) => {
      const status = Number(request.url.slice(1));
      response.writeHead(status, { 'content-length': 2 }).end('ok');
    });
    expect(await statusesOf(url, '/204', '/304')).toEqual([204, 304]);
    expect((await call(url, '/200', { method: 'HEAD' })).headers['content-length']).toBe('2');
    expect(await sendRaw(url, 'GET /200 HTTP/1.0\r\n\r\n')).toMatch(/^HTTP\/1.1 200.*\r\n\r\nok$/s);
  });

  test('of server-sent events arrives piece by piece', async () => {
    let stream;
    const { url } = await setUp((_, response) => {
      stream = response;
      response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
    });
    const [response] = await once(open(url).end(), 'response');
    for (const event of ['data: 1\n\n', 'data: 2\n\n']) {
      stream.write(event);
      expect(String((await once(response, 'data'))[0])).toBe(event);
    }
  });

  test('that comes before the upload ends is delivered', async () => {
    const { url } = await setUp((_, response) => response.writeHead(413).end('too large'));
    const request = open(url, '/', { method: 'POST' });
    request.write('the start');
    const [response] = await once(request, 'response');
    expect([response.statusCode, await text(response)]).toEqual([413, 'too large']);
  });
});

describe('a caller who sends a whole upload before it reads', () => {
  async function upload(url) {
    const size = 20_000_000;
    const socket = rawSocket(url).pause();
    socket.write(
      `POST / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: ${size}\r\n\r\n`,
    );
    socket.write(Buffer.alloc(size), () => socket.resume());
    return (await socket.ended).slice(9, 12);
  }

  test("gets the upstream's early refusal, and the gateway's", async () => {
    const refuse = (_, response) =>
      response.writeHead(413, { connection: 'close', 'content-length': 0 }).end();
    const { url } = await setUp(refuse, { limits: { client: { rate: '4/h' } } });
    expect(await repeat(5, () => upload(url))).toEqual(['413', '413', '413', '413', '429']);
  });
});

describe('connections', () => {
  test('are kept alive on both sides, for longer than a load balancer keeps them', async () => {
    const { url, upstream } = await setUp();
    const agent = new Agent({ keepAlive: true });
    const answers = await repeat(20, () => call(url, '/', { agent }));
    expect(answers[0].headers['keep-alive']).toBe('timeout=620');
    expect(upstream.sockets.size).toBeLessThan(4);
  });

  test('serve pipelined requests in order, and refuse those past the limit', async () => {
    const { url } = await setUp((request, response) => response.end(`<${request.url}>`), {
      limits: { client: { rate: '1/h', burst: 100 } },
    });
    const socket = rawSocket(url);
    socket.write(
      Array.from({ length: 200 }, (_, i) => `GET /${i} HTTP/1.1\r\nhost: a\r\n\r\n`).join(''),
    );
    const statuses = () => socket.received.match(/(?<=HTTP\/1.1 )\d+/g) ?? [];
    await expect.poll(() => statuses().length).toBe(200);
    expect(socket.received.match(/(?<=<\/)\d+/g).map(Number)).toEqual([...Array(100).keys()]);
    expect(new Set(statuses())).toEqual(new Set(['200', '429', '503']));
  });

  /** Writes until the stream has taken nothing for a while, and gives the bytes that it took. */
  async function fill(stream) {
    const chunk = Buffer.alloc(2 ** 16);
    let written = 0;
    while (written < 2 ** 28) {
      written += chunk.length;
      if (stream.write(chunk)) continue;
      if (
        await Promise.race([
          once(stream, 'drain').then(
            () => false,
            () => true,
          ),
          sleep(500, true),
        ])
      )
        break;
    }
    return written;
  }

  test('push back on an upstream when the caller does not read', async () => {
    let filled;
    const { url } = await setUp((_, response) => {
      filled = fill(response);
    });
    const [response] = await once(open(url).end(), 'response');
    const written = await filled;
    expect(written).toBeLessThan(2 ** 26);
    let received = 0;
    response.on('data', ({ length }) => {
      received += length;
    });
    await expect.poll(() => received).toBe(written);
  });

  test('push back on a caller when the upstream does not read', async () => {
    const { url } = await setUp(() => {});
    expect(await fill(open(url, '/', { method: 'POST' }))).toBeLessThan(2 ** 26);
  });

  test.each([
    ['before the answer', () => {}, 'GET'],
    ['during the answer', (_, response) => response.write('part'), 'GET'],
    ['during its upload', (request) => request.resume(), 'POST'],
  ])('to the upstream close when the caller hangs up %s', async (_, handler, method) => {
    const { url, upstream, gateway } = await setUp(handler);
    const request = open(url, '/', { method });
    if (method === 'POST') request.write('part');
    else request.end();
    await expect.poll(() => upstream.requests.length).toBe(1);
    request.destroy();
    await expect.poll(() => upstream.requests[0].socket.destroyed).toBe(true);
    expect(gateway.logs(/failed|error/)).toEqual([]);
  });
});

describe('a failing upstream', () => {
  test.each([undefined, 'x'.repeat(200_000)])('that is down gives a 502, case %#', async (body) => {
    const { url, upstream, gateway } = await setUp();
    upstream.stop();
    const answer = await call(url, '/', {
      method: 'POST',
      body,
      headers: { connection: 'keep-alive' },
    });
    expect([answer.status, answer.json().error.code]).toEqual([502, 'BAD_GATEWAY']);
    await expect
      .poll(() => gateway.logs(/upstream failed/))
      .toMatchObject([{ code: 'ECONNREFUSED' }]);
  });

  test.each([
    '',
    'nonsense\r\n\r\n',
    'HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n',
    'HTTP/1.1 200 OK\r\ntransfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n',
    'HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n',
  ])('that answers %j gives a 502', async (bytes) => {
    const { url } = await setUp(({ socket }) => socket.end(bytes));
    expect((await call(url)).status).toBe(502);
  });

  test('that is silent gives a 504', async () => {
    const upstream = await startUpstream(() => {});
    const { url } = await startGateway({ upstream: { url: upstream.url, timeout: '200ms' } });
    const answer = await call(url);
    expect([answer.status, answer.json().error.code]).toEqual([504, 'GATEWAY_TIMEOUT']);
  });

  test('that breaks off does not pass for a whole answer', async () => {
    const { url } = await setUp((_, response) => response.write('part', () => response.destroy()));
    await expect(call(url)).rejects.toThrow(/aborted|hang up|ECONNRESET/);
  });
});

describe('TLS', () => {
  test("works on both sides, and checks the upstream's own name whatever the Host", async () => {
    const { cert, key, certFile, keyFile } = certificate();
    const upstream = await startUpstream(undefined, { cert, key });
    const { url } = await startGateway({
      tls: { cert: certFile, key: keyFile },
      upstream: { url: upstream.url, ca: certFile, preserveHost: true },
    });
    const options = { ca: cert, servername: 'localhost', headers: { host: 'api.test' } };
    expect((await call(url, '/', options)).status).toBe(200);
    expect(upstream.requests[0].headers).toMatchObject({
      host: 'api.test',
      'x-forwarded-proto': 'https',
    });
  });

  test("refuses an upstream's certificate that is untrusted, or is for the caller's Host", async () => {
    const { cert, key, certFile } = certificate('DNS:api.test');
    const upstream = await startUpstream(undefined, { cert, key });
    const { url } = await startGateway({
      routes: [
        {
          match: { path: '/named' },
          upstream: { url: upstream.url, ca: certFile, preserveHost: true },
        },
      ],
      upstream: upstream.url,
    });
    expect(await statusesOf(url, '/', { path: '/named', headers: { host: 'api.test' } })).toEqual([
      502, 502,
    ]);
  });
});

describe('an upgrade', () => {
  test('to a WebSocket is limited, and then carries messages both ways', async () => {
    const { url, upstream } = await setUp(undefined, ONE_AN_HOUR);
    const server = new WebSocketServer({ server: upstream.server });
    const closed = new Promise((resolve) => {
      server.on('connection', (peer) => {
        peer.send('welcome');
        peer.on('message', (data) => peer.send(data)).on('close', resolve);
      });
    });
    const socket = new WebSocket(url, 'chat');
    const [[handshake], [welcome]] = await Promise.all([
      once(socket, 'upgrade'),
      once(socket, 'message'),
    ]);
    expect([handshake.headers['x-ratelimit-remaining'], socket.protocol, `${welcome}`]).toEqual([
      '0',
      'chat',
      'welcome',
    ]);
    const large = randomBytes(2_000_000);
    socket.send(large);
    expect((await once(socket, 'message'))[0].equals(large)).toBe(true);

    const [, refusal] = await once(new WebSocket(url), 'unexpected-response');
    expect(JSON.parse(await text(refusal)).error.code).toBe('RATE_LIMIT_EXCEEDED');
    socket.terminate();
    expect(await closed).toBe(1006);
  });

  test('that the upstream declines gets its answer, and opens no tunnel', async () => {
    const body = 'n'.repeat(500_000);
    const { url, upstream } = await setUp((_, response) =>
      response.writeHead(403, { 'content-length': body.length }).end(body),
    );
    const handshake =
      'GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n';
    const answer = await sendRaw(url, `${handshake}GET /smuggled HTTP/1.1\r\nhost: a\r\n\r\n`);
    expect([answer.slice(0, 12), answer.endsWith(body)]).toEqual(['HTTP/1.1 403', true]);
    expect(upstream.requests).toHaveLength(1);
  });

  test('to anything else is served as a plain request', async () => {
    const { url, upstream } = await setUp(echo);
    const headers = {
      connection: 'Upgrade, HTTP2-Settings',
      upgrade: 'h2c',
      'http2-settings': 'AA',
    };
    expect((await call(url, '/', { method: 'POST', headers, body: 'body' })).text).toBe('body');
    expect((await call(url, '/', { headers })).status).toBe(200);
    expect(upstream.requests.map(({ headers }) => headers.upgrade)).toEqual([undefined, undefined]);
  });
});
