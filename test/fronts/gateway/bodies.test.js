import { brotliCompressSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { faultOf } from '../../support/admin.js';
import { startGateway } from '../../support/gateway.js';
import { call, sendRaw, startUpstream } from '../../support/http.js';
import { weirgate } from '../../support/processes.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const MULTIPART = { 'content-type': 'multipart/form-data; boundary=b' };
const FIELD = 'content-disposition: form-data; name="user[name]"';
const afterDecoy = (head) => `--b\r\n${FIELD}\r\n\r\nx\r\n${head}\r\n\r\nann\r\n--b--\r\n`;

async function setUp(
  login,
  settings,
  handler = (request, response) => request.pipe(response),
  start = startGateway,
) {
  const upstream = await startUpstream(handler);
  const limits = {
    address: { rate: '1/day', burst: 1000 },
    login: { rate: '1/day', by: 'body:user.name', match: { path: '/login' }, ...login },
  };
  const gateway = await start({ upstream: upstream.url, limits, ...settings });
  const post = (body, headers = JSON_TYPE, path = '/login') =>
    call(gateway.url, path, { method: 'POST', body, headers });
  const chargedToAddress = async () =>
    999 - (await call(gateway.url)).headers['x-ratelimit-remaining'];
  return { upstream, gateway, post, chargedToAddress };
}

const named = (name) => JSON.stringify({ user: { name } });

test('no spelling of a user name gets a new bucket, and a refusal charges no other limit', async () => {
  const { post, chargedToAddress } = await setUp();
  expect((await post(named('ann'))).text).toBe(named('ann'));
  const part = 'content-disposition: form-data; name="user[name]"; filename="a"';
  for (const request of [
    [named('  ANN\t')],
    [named('ａｎｎ')],
    [named(['x', 'ann'])],
    ['{"user":{"name":"ann","name":"x"}}'],
    ['{"user":{"name":"x"},"US\\u0045R":{"Name":"\\u0061nn"}}'],
    [`\ufeff [{"pad":NaN},${named('ann')}]`],
    [`${named('x')}${named('ann')}`],
    [named('ann'), { 'content-type': 'text/plain' }],
    [named('x'), JSON_TYPE, '/login?user[name]=ann'],
    [undefined, {}, '/login?user.name=ann'],
    ['user%5Bname%5D=+An%6E', FORM],
    ['user[name]=x&user[name]%00x=ann', FORM],
    [`user[name]=x&${'+'.repeat(2000)}user[name]=ann`, FORM],
    ['user[name]=x&a=b;user[name][]=ann', FORM],
    [`{"a":"&user[name]=ann&"}`, FORM],
    [
      `--b\r\n${part}\r\n\r\nann\r\n--b--\r\n`,
      { 'content-type': 'multipart/form-data; boundary=b' },
    ],
    [gzipSync(named('ann')), { ...JSON_TYPE, 'content-encoding': 'gzip' }],
    [
      brotliCompressSync(named('ann')),
      { 'content-encoding': 'br', 'transfer-encoding': 'chunked' },
    ],
  ]) {
    expect((await post(...request)).status, `${request[0]}`).toBe(429);
  }
  expect(await chargedToAddress()).toBe(1);
  expect((await post(named('bob'))).status).toBe(200);
});

test('a body that cannot be read is refused, and charged to the address', async () => {
  const { post, upstream, chargedToAddress } = await setUp({}, { maxBody: '2MiB' });
  const gzip = { ...JSON_TYPE, 'content-encoding': 'gzip' };
  const cases = [
    ['BAD_BODY', "{'user':1}"],
    ['BAD_BODY', '['.repeat(1_000_000)],
    ['BAD_BODY', Buffer.from(named('ann'), 'utf16le'), {}],
    ['BAD_BODY', named('ann'), { 'content-type': 'application/json; charset=utf-7' }],
    ['BAD_BODY', 'x', { 'content-encoding': 'other' }],
    ['BAD_BODY', 'not gzip', gzip],
    ['BAD_BODY', '--b\r\n', { 'content-type': 'multipart/form-data; boundary=b' }],
    ...[
      `--b \r\n${FIELD}`,
      `--b\r\n${FIELD}; name="other"`,
      `--b\r\n${FIELD}\r\ncontent-transfer-encoding: quoted-printable`,
      `--b\r\n${FIELD.replace('form-data', 'attachment')}`,
      `--b--\r\n--b\r\n${FIELD}`,
    ].map((head) => ['BAD_BODY', afterDecoy(head), MULTIPART]),
    ['BAD_BODY', afterDecoy(`--b\r\n${FIELD}`), { 'content-type': 'multipart/mixed; boundary=b' }],
    ['KEY_TOO_LONG', `user[name]=x&${'+'.repeat(70_000)}user[name]=ann`, FORM],
    ['KEY_TOO_LONG', named(`ann${' '.repeat(70_000)}`)],
    ['TOO_MANY_VALUES', named(Array.from({ length: 17 }, (_, i) => `${i}`))],
    ['BODY_TOO_LARGE', ' '.repeat(2 ** 21 + 1)],
    ['BODY_TOO_LARGE', ' '.repeat(2 ** 21 + 1), { 'transfer-encoding': 'chunked' }],
    ['BODY_TOO_LARGE', gzipSync(' '.repeat(2 ** 26)), gzip],
  ];
  for (const [code, ...request] of cases) expect(faultOf(await post(...request))[1]).toBe(code);
  expect([upstream.requests.length, await chargedToAddress()]).toEqual([0, cases.length]);
});

test('a form that asks for another method meets the limits of that method', async () => {
  const limits = { deletes: { rate: '1/day', match: { method: 'DELETE', path: '/login' } } };
  const { post } = await setUp({}, { limits, maxBody: '1KiB' });
  const large = `a=${'x'.repeat(2000)}`;
  expect((await post(large, FORM)).text).toBe(large);
  expect((await post(`${large}&_method=DELETE`, FORM)).status).toBe(200);
  const multipart =
    '--b\r\ncontent-disposition: form-data; name=_method\r\n\r\nDELETE\r\n--b--\r\n';
  for (const [status, ...request] of [
    [429, 'a=1&_method=delete', FORM],
    [429, '%5Fmethod=DELETE', {}],
    [429, multipart, MULTIPART],
    [200, 'a=1&_method=put', FORM],
    [429, '--b\r\n', MULTIPART],
    [200, large, FORM],
    [200, '_method=delete', FORM, '/other'],
    [200, `"${large}"`],
  ]) {
    expect((await post(...request)).status, request[0]).toBe(status);
  }
});

test('a field in the comment of an XML body buys no new bucket', async () => {
  const { post } = await setUp();
  const send = async (decoy) => (await post(`<a><!-- &user[name]=${decoy}& --></a>`, FORM)).status;
  expect([await send('a'), await send('b')]).toEqual([200, 429]);
});

test('an upload of several files is read, however it is cut', async () => {
  const { gateway } = await setUp();
  const send = async (size) => {
    const body = new FormData();
    body.append('first', new Blob(['-'.repeat(size)]), 'a "b"; c.txt');
    body.append('user[name]', 'ann');
    body.append('last', new Blob([Buffer.alloc(300_000, '\r\n--')]));
    return (await fetch(`${gateway.url}/login`, { method: 'POST', body })).status;
  };
  expect(await send(0)).toBe(200);
  for (let size = 65_000; size < 65_500; size += 20) expect(await send(size)).toBe(429);
});

test('a body is not read unless a limit needs it, nor refused for a shadow', async () => {
  const { post } = await setUp({ shadow: true }, { maxBody: '1KiB' });
  const body = '{'.repeat(300_000);
  for (const path of ['/other', '/login']) {
    for (const headers of [JSON_TYPE, { 'transfer-encoding': 'chunked' }])
      expect((await post(body, headers, path)).text === body).toBe(true);
  }
});

test('a caller whose address is spent is not asked for its body', async () => {
  const { gateway, post } = await setUp(
    {},
    { limits: { address: { rate: '1/day' }, login: { rate: '9/day', by: 'body:a' } } },
  );
  await post('{}');
  const head = 'POST / HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n';
  expect(await sendRaw(gateway.url, head)).toMatch(/^HTTP\/1.1 429/);
});

test('a limit can match by the body, and explain agrees', async () => {
  const { post, gateway } = await setUp({
    by: 'ip',
    match: { body: { query: { like: 'mutation*' } } },
    except: { body: { dry: true } },
  });
  const statuses = [];
  for (const body of [
    { query: 'mutation a' },
    { query: 'query' },
    { query: 'mutation', dry: true },
    { query: 'Mutation' },
  ]) {
    statuses.push((await post(JSON.stringify(body))).status);
  }
  expect(statuses).toEqual([200, 200, 200, 429]);
  const { stdout } = await weirgate(['explain', gateway.file, '/', '-d', '{"query":"mutation"}']);
  expect(stdout).toMatch(/login: applies, as its body is query: like mutation\*/);
});
