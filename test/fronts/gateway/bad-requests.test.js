import { expect, test } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { call, rawSocket, sendRaw, startUpstream } from '../../support/http.js';
import { seededDraws } from '../../support/random.js';

async function setUp() {
  const upstream = await startUpstream();
  const limits = {
    client: { rate: '1000000/s', by: ['ip', 'cookie:a', 'query:b', 'host'] },
    item: { rate: '1000000/s', by: 'param:id', match: { path: '/items/:id' } },
  };
  const gateway = await startGateway({ upstream: upstream.url, trustedProxies: 2, limits });
  return { upstream, gateway, url: gateway.url };
}

const HEAD = 'host: a\r\nconnection: close\r\n';

test('malformed requests get a 400, and none is forwarded', async () => {
  const { url, upstream } = await setUp();
  for (const request of [
    'nonsense\r\n\r\n',
    '\x16\x03\x01\x02\x00\x01',
    `GET /a b HTTP/1.1\r\n${HEAD}\r\n`,
    `GET / HTTP/1.1\r\n${HEAD}bad header\r\n\r\n`,
    `GET / HTTP/1.1\r\n${HEAD}User Agent: a\r\n\r\n`,
    `GET / HTTP/1.1\r\n${HEAD}a : b\r\n\r\n`,
    `GET / HTTP/1.1\r\n${HEAD}a: b\r\n c\r\n\r\n`,
    `GET / HTTP/1.1\r\n${HEAD}a: b\rc\r\n\r\n`,
    'GET / HTTP/1.1\nhost: a\n\n',
    `connect /a HTTP/1.1\r\n${HEAD}\r\n`,
    'POST / HTTP/1.0\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n',
    `POST / HTTP/1.1\r\n${HEAD}content-length: 1\r\ncontent-length: 1\r\n\r\na`,
    `GET / HTTP/1.1\r\n${HEAD}a: \x00\r\n\r\n`,
    'GET / HTTP/1.1\r\nconnection: close\r\n\r\n',
    `GET / HTTP/1.1\r\n${HEAD}host: b\r\n\r\n`,
    'GET / HTTP/1.1\r\nhost: a/b@c\r\nconnection: close\r\n\r\n',
    `CONNECT /a HTTP/1.1\r\n${HEAD}\r\n`,
    `GET / HTTP/1.1\r\n${HEAD}expect: more\r\n\r\n`,
    `OPTIONS * HTTP/1.1\r\n${HEAD}\r\n`,
    `GET ftp://a/ HTTP/1.1\r\n${HEAD}\r\n`,
    `CONNECT 127.0.0.1:${upstream.port} HTTP/1.1\r\n${HEAD}\r\n`,
    `POST / HTTP/1.1\r\n${HEAD}content-length: -1\r\n\r\n`,
    `POST / HTTP/1.1\r\n${HEAD}content-length: 1\r\ncontent-length: 2\r\n\r\nab`,
    `POST / HTTP/1.1\r\n${HEAD}content-length: 1\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n`,
    `POST / HTTP/1.1\r\n${HEAD}transfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n`,
    `POST / HTTP/1.1\r\n${HEAD}transfer-encoding: chunked\r\n\r\nzz\r\n`,
  ]) {
    expect(await sendRaw(url, request), request).toMatch(/^HTTP\/1.1 400 .*"code":"BAD_REQUEST"/s);
  }
  expect(upstream.requests).toEqual([]);
});

test('headers and keys pass up to their limits, and are refused past them', async () => {
  const { url } = await setUp();
  expect((await call(url, '/', { headers: { cookie: `a=${'x'.repeat(60_000)}` } })).status).toBe(
    200,
  );
  expect(await sendRaw(url, `GET / HTTP/1.1\r\n${HEAD}a: ${'x'.repeat(65_600)}\r\n\r\n`)).toMatch(
    /^HTTP\/1.1 431/,
  );
  expect((await call(url, `/items/${'x'.repeat(1000)}`)).status).toBe(200);
  expect((await call(url, `/${'x'.repeat(8191)}?${'x'.repeat(20_000)}`)).status).toBe(200);
  expect((await call(url, `/${'x'.repeat(8192)}`)).status).toBe(414);
  const answer = await call(url, `/items/${'x'.repeat(1025)}`);
  expect([answer.status, answer.json().error.code]).toEqual([400, 'KEY_TOO_LONG']);
});

test('mangled requests and abrupt exits cause no internal error', async () => {
  const { url, gateway } = await setUp();
  const samples = [
    'GET /items/%41/../b;c?b=%ff HTTP/1.1\r\nhost: a:1\r\ncookie: a="%e0"\r\nx-forwarded-for: [::1]:1, ::ffff:1.2.3.4%x\r\n\r\n',
    'POST / HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n',
    'GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n',
    'HEAD http://a/items/1 HTTP/1.0\r\nconnection: keep-alive\r\ncontent-length: 2\r\n\r\nab',
  ];
  const random = seededDraws(1);
  for (let round = 0; round < 30; round++) {
    const sockets = Array.from({ length: 40 }, () => {
      const bytes = Buffer.from(samples[random(4)] + samples[random(4)]);
      for (let edits = random(3); edits > 0; edits--) bytes[random(bytes.length)] = random(256);
      const [socket, leave, delay] = [
        rawSocket(url),
        ['end', 'resetAndDestroy'][random(2)],
        random(8),
      ];
      socket.write(bytes, () => setTimeout(() => socket.destroyed || socket[leave](), delay));
      return socket;
    });
    await Promise.all(sockets.map(({ ended }) => ended));
  }
  expect((await call(url)).status).toBe(200);
  expect(gateway.logs(/internal error/)).toEqual([]);
});
