import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { policyText, startGateway } from '../../support/gateway.js';
import { call, sendRaw, startUpstream } from '../../support/http.js';
import { startNginx } from '../../support/nginx.js';

async function proxied(more) {
  const upstream = await startUpstream();
  const { url } = await startGateway({ upstream: { url: upstream.url, ...more } });
  return { url, seen: (name) => upstream.requests.map(({ headers }) => headers[name]) };
}

test("Via gets an entry with the caller's version of HTTP, after those that it came with", async () => {
  const { url, seen } = await proxied();
  await call(url);
  await sendRaw(url, 'GET / HTTP/1.0\r\nVia: 1.1 a\r\nvia: 2 b (c)\r\n\r\n');
  await call(url, '/', { headers: { via: '1.1 a', connection: 'via' } });
  expect(seen('via')).toEqual(['1.1 weirgate', '1.1 a, 2 b (c), 1.0 weirgate', '1.1 weirgate']);
});

test("an upstream's own Via takes the place of ours", async () => {
  const { url, seen } = await proxied({ headers: { Via: '1.1 edge' } });
  await call(url, '/', { headers: { via: '1.1 a' } });
  expect(seen('via')).toEqual(['1.1 edge']);
});

test('nginx compresses behind the gateway only with gzip_proxied', async () => {
  const nginx = await startNginx(
    (address) => `access_log off; server {
      listen ${address}; default_type text/html; gzip on; gzip_min_length 1;
      location /default { return 200 text; }
      location /any { gzip_proxied any; return 200 text; }
    }`,
  );
  const { url } = await startGateway({ upstream: nginx.url });
  const encodingOf = async (base, path) =>
    (await call(base, path, { headers: { 'accept-encoding': 'gzip' } })).headers[
      'content-encoding'
    ];
  expect(await encodingOf(nginx.url, '/default')).toBe('gzip');
  expect(await encodingOf(url, '/default')).toBeUndefined();
  expect(await encodingOf(url, '/any')).toBe('gzip');
});

test('two gateways in a chain both pass a request on', async () => {
  const inner = await proxied();
  const outer = await startGateway({ upstream: inner.url });
  expect((await call(outer.url)).status).toBe(200);
  expect(inner.seen('via')).toEqual(['1.1 weirgate, 1.1 weirgate']);
});

test('a loop of two gateways ends with a 508 after ten passes', async () => {
  const first = await startGateway({ upstream: (await startUpstream()).url });
  const second = await startGateway({ upstream: first.url, decisionLog: 'all' });
  writeFileSync(first.file, policyText({ upstream: second.url }));
  await first.reload();
  const answer = await call(first.url);
  expect(answer.status).toBe(508);
  expect(answer.json().error.code).toBe('LOOP_DETECTED');
  await expect.poll(() => second.logs(/^request$/).length).toBe(5);
  expect(first.logs(/rejected/)).toMatchObject([{ code: 'LOOP_DETECTED' }]);
});

test('entries of other proxies are no loop', async () => {
  const { url } = await proxied();
  const via = Array(20).fill('1.1 weirgate.example, 1.1 cache (weirgate)').join(', ');
  expect((await call(url, '/', { headers: { via } })).status).toBe(200);
});

test.each([
  ['OPTIONS', '1', '0'],
  ['TRACE', '10', '9'],
  ['OPTIONS', '9'.repeat(30), '2147483646'],
  ['OPTIONS', '-1', '-1'],
  ['GET', '0', '0'],
])('%s with Max-Forwards: %s goes on with %s', async (method, sent, forwarded) => {
  const { url, seen } = await proxied();
  await call(url, '/', { method, headers: { 'max-forwards': sent } });
  expect(seen('max-forwards')).toEqual([forwarded]);
});

test('at Max-Forwards: 0 the gateway answers, charges, and repeats no secret', async () => {
  const { url, seen } = await proxied();
  const headers = { 'max-forwards': '0', host: 'a.test', via: '1.1 a', cookie: 'secret' };
  expect(await call(url, '/a', { method: 'OPTIONS', headers })).toMatchObject({
    status: 200,
    text: '',
    headers: { 'x-ratelimit-remaining': '999' },
  });
  expect(await call(url, '/a', { method: 'TRACE', headers })).toMatchObject({
    status: 200,
    text: 'TRACE /a HTTP/1.1\r\nhost: a.test\r\nvia: 1.1 a\r\nmax-forwards: 0\r\n\r\n',
    headers: { 'content-type': 'message/http' },
  });
  expect(seen('host')).toEqual([]);
});
