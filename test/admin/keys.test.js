import { SignJWT } from 'jose';
import { expect, onTestFinished, test } from 'vitest';
import { topUp } from '../../src/admission/top-up.ts';
import { memoryStore } from '../../src/index.ts';
import { faultOf, hashed, perDay, startNode } from '../support/admin.js';
import { limitOf, virtualTime } from '../support/limits.js';

const brief = (balances) =>
  balances.map(({ limit, key, remaining, capacity }) => `${limit} ${key} ${remaining}/${capacity}`);

test('a key is found as an operator types it, and as the top list gives it', async () => {
  const node = await startNode({
    limits: {
      client: perDay(10),
      all: perDay(20, { by: 'global', shadow: true }),
      site: perDay(30, { by: 'host' }),
      route: perDay(40, { by: ['ip', 'endpoint', 'param:id'], match: { path: '/users/:id' } }),
      bearer: perDay(50, { by: 'header:authorization' }),
      session: perDay(60, { by: 'query:s' }),
      team: perDay(70, { by: 'header:x-team', fingerprint: false }),
      absent: perDay(80, { by: 'cookie:id' }),
    },
  });
  const headers = {
    'x-forwarded-for': '2001:db8::1',
    host: 'api.example',
    authorization: 'Bearer hush',
    'x-team': 'a:b|c',
  };
  await node.send(1, headers, '/users/Ann?s=h%C3%BCsh');
  const { heaviest } = await node.get('/api/top');
  expect(heaviest).toHaveLength(8);
  const typed = {
    client: '[2001:DB8:0::ffff]:443',
    all: 'global',
    site: 'API.example.:8080',
    route: '2001:db8::2 | head /users/:id | ANN',
    bearer: 'hush',
    session: 'hüsh',
    team: 'a:b|c',
    absent: '2001:db8::/64',
  };
  for (const { limit, key } of heaviest) {
    for (const text of [key, typed[limit]]) {
      const found = await node.balances({ limit, key: text });
      expect(found).toMatchObject([{ limit, key, remaining: found[0].capacity - 1 }]);
      expect(await node.balances({ key: text })).toContainEqual({
        ...found[0],
        resetMs: expect.any(Number),
      });
    }
  }
  expect(brief(await node.balances({ key: 'global' }))).toEqual(['all global 19/20']);
  // Other limits could keep this text in clear, but nothing shows that it is no secret.
  for (const key of ['hush', 'hush-unused']) {
    expect((await node.post('lookup', { key })).text).not.toContain('hush');
  }
});

test("a balance has the numbers of the key's plan or overrides", async () => {
  const secret = 'a secret of thirty-two characters';
  const plans = { pro: { burst: 100 }, staff: 'unlimited' };
  const node = await startNode({
    jwt: { secret, planClaim: 'plan' },
    limits: {
      own: perDay(5, { by: 'consumer', plans }),
      shared: perDay(10, { by: 'tenant', plans }),
      user: perDay(15, { by: 'jwt:sub', plans }),
    },
    consumers: {
      ci: { keys: hashed('ci-key'), tenant: 'acme', plan: 'pro', limits: { own: { burst: 7 } } },
      ops: { keys: hashed('ops-key'), plan: 'staff' },
    },
  });
  await node.send(2, { 'x-api-key': 'ci-key' });
  const ofConsumer = ['own =ci 5/7', 'shared =acme 98/100'];
  expect(brief(await node.balances({ key: 'ci-key' }))).toEqual(ofConsumer);
  expect(brief(await node.balances({ key: 'ci' })).slice(0, 2)).toEqual(ofConsumer);
  expect(await node.balances({ key: 'acme', limit: 'shared', plan: 'staff' })).toMatchObject([
    { plan: 'pro', capacity: 100 },
  ]);
  expect(await node.balances({ key: 'ops-key' })).toMatchObject([
    { key: '=ops', plan: 'staff', unlimited: true, remaining: null },
  ]);
  const lifted = await node.post('reset', { limit: 'own', key: 'ops' });
  expect(faultOf(lifted)).toEqual([409, 'NOT_ADJUSTABLE']);

  const token = await new SignJWT({ sub: 'id|7', plan: 'pro' })
    .setProtectedHeader({ alg: 'HS256' })
    .sign(Buffer.from(secret));
  await node.send(3, { authorization: `Bearer ${token}` });
  expect(brief(await node.balances({ key: 'id|7', plan: 'Pro' }))).toEqual(['user =id%7C7 97/100']);
  expect(await node.balances({ key: token })).toEqual([]);
  expect(brief(await node.balances({ key: 'id|7' }))).toEqual(['user =id%7C7 97/100']);
  const underEach = await node.balances({ key: 'never seen', limit: 'user' });
  expect(underEach.map(({ plan, remaining }) => [plan, remaining])).toEqual([
    [null, 15],
    ['pro', 100],
    ['staff', null],
  ]);
  // Strangers share the bucket of an address, so no plan enlarges it.
  const fallback = await node.balances({ key: '127.0.0.1', limit: 'own', plan: 'pro' });
  expect(brief(fallback)).toEqual(['own @127.0.0.1 2/5']);
});

test('a top-up gives back what was used and a reset all of it, and both are logged', async () => {
  const node = await startNode({
    limits: { client: perDay(3), slots: { algorithm: 'concurrency', max: 9 } },
  });
  const account = { limit: 'client', key: '127.0.0.1' };
  const after = async (action, more) => (await node.post(action, { ...account, ...more })).json();
  await node.send(3);
  expect(await after('top-up', { tokens: 2 })).toEqual({
    scope: 'node',
    degraded: false,
    change: { before: 0, after: 2, given: 2 },
    balances: [
      {
        ...account,
        plan: null,
        algorithm: 'token-bucket',
        slots: false,
        unlimited: false,
        capacity: 3,
        remaining: 2,
        debt: 0,
        refuses: false,
        shadow: false,
        startsEmpty: false,
        resetMs: expect.any(Number),
      },
    ],
  });
  expect(await node.send(3)).toEqual([200, 200, 429]);
  await after('top-up', { tokens: 1000 });
  expect(await node.send(4)).toEqual([200, 200, 200, 429]);
  expect((await after('reset')).balances).toMatchObject([{ remaining: 3, resetMs: 0 }]);
  await expect
    .poll(() => node.logs(/ a key$/))
    .toMatchObject([
      { msg: 'topped up a key', ...account, tokens: 2, before: 0, after: 2, peer: '127.0.0.1' },
      { tokens: 1000, after: 3 },
      { msg: 'reset a key', ...account },
    ]);

  expect((await after('lookup', { limit: 'slots' })).balances).toMatchObject([{ capacity: 9 }]);
  expect((await after('reset', { limit: 'slots' })).error.code).toBe('NOT_ADJUSTABLE');
});

test('a top-up of a sliding window reaches what the window before it still counts', async () => {
  const time = virtualTime();
  const store = memoryStore();
  onTestFinished(() => store.close());
  store.useClock(() => time.now * 1000);
  const account = { limit: limitOf({ algorithm: 'sliding-window', rate: '100/min' }), key: 'a' };
  store.consume([{ ...account, cost: 100 }]);
  time.now += 90_000;
  store.consume([{ ...account, cost: 50 }]);
  const leftAfter = async (tokens) => {
    await topUp(store, account, tokens);
    return (await store.inspect(account)).remaining;
  };
  expect([await leftAfter(20), await leftAfter(40), await leftAfter(500)]).toEqual([20, 60, 100]);
});

test('a change goes to the one reading in use, and is refused if there are two', async () => {
  const node = await startNode({ limits: { real: perDay(3, { by: 'header:x-client' }) } });
  const account = { limit: 'real', key: '127.0.0.1' };
  await node.send(1, { 'x-client': '127.0.0.1' });
  expect((await node.post('reset', account)).json().balances[0].key).toMatch(/^=[\w-]{22}$/);
  await node.send(1, { 'x-client': '127.0.0.1' });
  await node.send(1);
  expect(faultOf(await node.post('reset', account))).toEqual([409, 'AMBIGUOUS_KEY']);
});
