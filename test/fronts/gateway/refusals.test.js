import { expect, test } from 'vitest';
import { hashed } from '../../support/admin.js';
import { policyFile } from '../../support/files.js';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { weirgate } from '../../support/processes.js';

async function setUp(settings) {
  const upstream = await startUpstream();
  const gateway = await startGateway({ upstream: upstream.url, ...settings });
  return { upstream, gateway, url: gateway.url };
}

test("a team's own refusal is filled in, and its values stay text", async () => {
  const at = (path, refusal) => ({ rate: '1/h', match: { path }, refusal });
  const { url } = await setUp({
    refusal: {
      headers: { 'X-Why': '{limit} é' },
      body: { message: 'Wait {retryAfter} s, café', by: ['{limit}', '{requestId}'] },
    },
    limits: {
      'a "b"\\é': at('/json'),
      '<b>': at('/page', {
        status: 403,
        headers: { 'Content-Type': 'text/html' },
        body: '<p>{limit}</p>',
      }),
      empty: at('/empty', { status: 503, body: '' }),
    },
  });
  const refused = (path) =>
    call(url, path).then(() => call(url, path, { headers: { 'x-request-id': 'id-1' } }));
  const json = await refused('/json');
  expect(json.json()).toEqual({ message: 'Wait 3600 s, café', by: ['a "b"\\é', 'id-1'] });
  expect(json).toMatchObject({
    status: 429,
    headers: { 'x-why': 'a "b"\\%C3%A9 \xc3\xa9', 'retry-after': '3600', 'x-request-id': 'id-1' },
  });
  expect(await refused('/page')).toMatchObject({
    status: 403,
    text: '<p>&#60;b&#62;</p>',
    headers: { 'content-type': 'text/html' },
  });
  expect(await refused('/empty')).toMatchObject({ status: 503, text: '' });
});

test('the upstream is told the request id and the verified caller, which a caller cannot forge', async () => {
  const consumers = { 'zoë\r\nx: y': { keys: [hashed('key')], tenant: 'acme', plan: 'pro' } };
  const { url, upstream } = await setUp({ consumers, trustedProxies: 1 });
  const forged = {
    'x-weirgate-plan': 'gold',
    x_weirgate_tenant: 'other',
    'x-request-id': '"><script>',
  };
  await statusesOf(
    url,
    { headers: { ...forged, 'x-api-key': 'key', 'x-request-id': 'mine' } },
    { headers: forged },
  );
  const told = upstream.requests.map(({ headers }) =>
    Object.entries(headers).filter(([name]) => /weirgate|request-id/.test(name)),
  );
  expect(told.map(Object.fromEntries)).toEqual([
    {
      'x-request-id': 'mine',
      'x-weirgate-consumer': 'zo%C3%AB%0D%0Ax: y',
      'x-weirgate-tenant': 'acme',
      'x-weirgate-plan': 'pro',
    },
    { 'x-request-id': expect.stringMatching(/^[\da-f-]{36}$/) },
  ]);
});

test("a caller's key in the query does not reach an upstream that has a credential of its own", async () => {
  const upstream = await startUpstream();
  const { url } = await startGateway({
    upstream: { url: upstream.url, headers: { 'X-Goog-Api-Key': 'theirs' } },
    ...{ apiKeyIn: ['query:key', 'header:apikey'], unknownCallers: 'limit' },
  });
  await call(url, '/a?alt=sse&key=mine', { headers: { apikey: 'mine' } });
  expect([upstream.requests[0].url, upstream.requests[0].headers.apikey]).toEqual([
    '/a?alt=sse',
    undefined,
  ]);
});

test('the decision log says why a request was refused, and holds no secret', async () => {
  const limits = { wide: { rate: '9/h' }, narrow: { rate: '1/h', by: 'query:key' } };
  const { url, gateway } = await setUp({ decisionLog: 'refused', limits });
  await call(url, '/a?key=hunter2');
  const { requestId, limit } = (await call(url, '/a?key=hunter2')).json().error;
  await expect
    .poll(() => gateway.logs(/^request$/))
    .toMatchObject([
      {
        requestId,
        status: 429,
        path: '/a',
        address: '127.0.0.1',
        limitedBy: 'narrow',
        limits: [
          { limit: 'wide', allowed: true },
          { limit, allowed: false },
        ],
      },
    ]);
  expect(gateway.lines.join()).not.toContain('hunter2');
});

test('replay reads the decision log with no flags, and refuses what the gateway did', async () => {
  const limits = {
    login: { rate: '2/h', by: 'body:name', match: { path: '/login' }, ban: '2h' },
    guests: { rate: '3/h', match: { path: '/a', caller: 'anonymous' } },
  };
  const { url, gateway } = await setUp({
    decisionLog: 'all',
    limits,
    consumers: { ann: { keys: [hashed('key')] } },
  });
  const statuses = await statusesOf(
    url,
    ...[...'aaaab'].map((name) => ({
      path: '/login',
      method: 'POST',
      body: JSON.stringify({ name }),
    })),
    ...Array(4).fill('/a'),
    { path: '/a', headers: { 'x-api-key': 'key' } },
  );
  await expect.poll(() => gateway.logs(/^request$/).map(({ status }) => status)).toEqual(statuses);
  const { stdout, stderr } = await weirgate([
    'replay',
    gateway.file,
    policyFile(gateway.lines.join('\n')),
    '--json',
  ]);
  expect(stderr).toBe('');
  expect(statuses.filter((status) => status === 429)).toHaveLength(3);
  expect(JSON.parse(stdout)).toMatchObject({ requests: 10, refused: 3 });
});

test("a limit of zero gives the team's refusal, and tells of no wait", async () => {
  const closed = (path, refusal) => ({
    rate: '0/month',
    algorithm: 'fixed-window',
    match: { path },
    refusal,
  });
  const { url } = await setUp({
    refusal: { headers: { 'X-Wait': '{retryAfter}' }, body: 'Wait {retryAfter} s' },
    limits: { paid: closed('/paid', { status: 402, body: 'Buy {limit}' }), shut: closed('/shut') },
  });
  const [paid, shut] = [await call(url, '/paid'), await call(url, '/shut')];
  expect(paid).toMatchObject({ status: 402, text: 'Buy paid' });
  expect([shut.status, shut.json().error.code]).toEqual([403, 'COST_EXCEEDS_LIMIT']);
  for (const { headers } of [paid, shut])
    expect(Object.keys(headers).filter((name) => /retry|wait/.test(name))).toEqual([]);
});

test("only a call that a limit by tokens matches is refused in an SDK's format", async () => {
  const { url } = await setUp({
    limits: {
      requests: { rate: '1/h' },
      tokens: { rate: '100000/h', tokens: 'total', match: { path: '/v1/*' } },
    },
  });
  const post = async (path) => (await call(url, path, { method: 'POST', body: '{}' })).json();
  await call(url);
  expect((await post('/inbox/messages')).error.code).toBe('RATE_LIMIT_EXCEEDED');
  expect((await post('/v1/messages')).error.type).toBe('rate_limit_error');
});

test("a full table's refusal gives its cause, or has the format of a model's SDK", async () => {
  const { url } = await setUp({
    maxKeys: 1,
    limits: {
      requests: { rate: '1/h', by: 'header:x-user' },
      tokens: { rate: '100000/h', tokens: 'total', match: { path: '/v1/*' } },
    },
  });
  const post = (path, user) =>
    call(url, path, { method: 'POST', body: '{}', headers: { 'x-user': user } });
  for (const user of ['evicted', 'kept']) await post('/', user);
  const [usual, forSdk] = [await post('/', 'evicted'), await post('/v1/messages', 'evicted')];
  expect(usual.json().error.message).toBe(
    'The limit has too many callers to count yours exactly. Retry in 5 s.',
  );
  expect(forSdk.json().error.type).toBe('rate_limit_error');
  expect(forSdk.headers['retry-after-ms']).toBe('5000');
});
