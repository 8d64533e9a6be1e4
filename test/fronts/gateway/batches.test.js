import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const UPDATES = { match: { body: { operationName: 'Update' } } };
const op = (operationName, more) => ({ operationName, ...more });
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

async function serve(limit) {
  const upstream = await startUpstream();
  const { url } = await startGateway({ upstream: upstream.url, limits: { limit } });
  const post = (body, headers = JSON_TYPE) =>
    call(url, '/', {
      method: 'POST',
      headers,
      body: Array.isArray(body) ? JSON.stringify(body) : body,
    });
  return { upstream, post };
}

const fifty = JSON.stringify(times(50, (id) => op('Update', { id })));

test.each([
  ['a list', UPDATES, 50, fifty],
  ['a list under the type of a form', UPDATES, 50, fifty, {}],
  ['a compressed list', UPDATES, 50, gzipSync(fifty), { 'content-encoding': 'gzip' }],
  ['lists in a list', UPDATES, 100, `[${fifty}, 7, ${fifty}]`],
  ['objects in a row', UPDATES, 3, times(3, () => JSON.stringify(op('Update'))).join('\n')],
  ['other spellings', UPDATES, 2, [op('UPDATE'), { OperationName: 'Update' }, op('List')]],
  ['one entry', UPDATES, 1, [op('Update')]],
  ['two among many', UPDATES, 2, [...times(100, (i) => op(`Q${i}`)), op('Update'), op('Update')]],
  ['many, of which none matches', UPDATES, 0, times(100, (i) => op(`Q${i}`))],
  [
    'entries behind a padding',
    UPDATES,
    52,
    [...times(130, (i) => op(`Q${i}`)), ...JSON.parse(fifty)],
  ],
  ['a list that is also a form', UPDATES, 1, [op('&operationName=Update&'), op('List')], {}],
  [
    'conditions that no one entry meets',
    { match: { body: { a: 1, b: 1 } } },
    0,
    [{ a: 1 }, { b: 1 }],
  ],
  ['an exception', { except: { body: { operationName: 'Ping' } } }, 2, [op('Ping'), {}, {}]],
  ['costs', { costs: { ...UPDATES, cost: 10 } }, 21, [op('Update'), op('List'), op('Update')]],
  ['a limit that reads no body', {}, 1, fifty],
])('the cost of %s', async (_, limit, cost, body, headers) => {
  const { post } = await serve({ rate: '1000/day', ...limit });
  const answer = await post(body, headers);
  expect(answer.status).toBe(200);
  expect(1000 - (answer.headers['x-ratelimit-remaining'] ?? 1000)).toBe(cost);
});

test('a batch that passes the limit never reaches the upstream, and costs nothing', async () => {
  const { post, upstream } = await serve({ rate: '2/h', ...UPDATES });
  expect((await post(fifty)).json().error.message).toMatch(/costs 50/);
  expect(upstream.requests).toEqual([]);
  expect((await post([op('Update'), op('Update')])).status).toBe(200);
  expect((await post([op('Update')])).status).toBe(429);
});

test('each entry is charged to its own key', async () => {
  const { post } = await serve({ rate: '3/h', by: 'body:user' });
  const logins = (...users) => post(users.map((user) => ({ user }))).then(({ status }) => status);
  expect(await logins('ann', 'bob', 'ANN', 'ann')).toBe(200);
  expect(await logins('ann')).toBe(429);
  expect(await logins('bob', 'bob')).toBe(200);
  expect(await logins(...times(17, String))).toBe(400);
});

test('a batch takes one slot', async () => {
  const { post } = await serve({ algorithm: 'concurrency', max: 1, ...UPDATES });
  expect((await post(fifty)).status).toBe(200);
});
