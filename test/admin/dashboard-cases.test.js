// What operators met in the field, and what the overview must show them.

import { expect, test } from 'vitest';
import { hashed, perDay, startNode } from '../support/admin.js';
import {
  from,
  JWT_SECRET,
  openDashboard,
  PHONE,
  THREE_A_DAY,
  withClaims,
  withKey,
} from '../support/dashboard.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { startUpstream } from '../support/http.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const ACME = { ci: { keys: hashed('ci-key'), tenant: 'acme' } };

test('a shadow limit’s refusals are apart and marked, also after shadow is switched', async () => {
  const limits = (shadow) => ({ real: perDay(3), trial: perDay(1, { shadow }) });
  const { node, send, lookUp, textOf } = await openDashboard({ limits: limits(true) });
  expect(await send(3, from('192.0.2.1'))).toEqual([200, 200, 200]);
  await textOf('#most-refused').toMatch(
    /Nobody has been refused. Shadow limits would have refused 192.0.2.1 trial ?shadow 2$/,
  );
  await lookUp('192.0.2.1');
  await textOf('#balances strong').toMatch(/^real ?refuses trial ?shadow ?would refuse$/);

  await node.reload({ limits: limits(false) });
  expect(await send(2, from('192.0.2.2'))).toEqual([200, 429]);
  await textOf('.ranking.refused').toBe('192.0.2.2 trial 1');
  await textOf('.ranking.would-refuse').toMatch(/^192.0.2.1 trial ?shadow 2$/);
  await textOf('#limits tr:last-child .refusals').toMatch(/1 in all 2 in shadow$/);
  await textOf('#balances strong').not.toContain('shadow');
});

test('among 30 limits, names are whole, a client is listed once, and what refuses is first', async () => {
  const nameOf = (i) => `a-limit-with-a-long-name-${100 + i}`;
  const limits = Object.fromEntries(
    Array.from({ length: 30 }, (_, i) => [nameOf(i), perDay(i === 9 ? 3 : 50)]),
  );
  const { page, send, field, textOf } = await openDashboard({ limits });
  await send(4, from('2001:db8:1234:5678::1'));
  await send(1, from('192.0.2.1'));
  await textOf('#heaviest .key').toBe('2001:db8:1234:5678::/64 192.0.2.1');
  await textOf('#most-refused li').toBe(`2001:db8:1234:5678::/64 ${nameOf(9)} 1`);
  await textOf('#limits tbody tr:first-child button').toBe(nameOf(9));
  const cut = await page
    .locator('.ranking button, .ranking button *')
    .evaluateAll(
      (all) =>
        all.filter((each) => each.clientWidth > 0 && each.scrollWidth > each.clientWidth).length,
    );
  expect(cut).toBe(0);

  await field('Order of limits').focus();
  for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
  await page.keyboard.type('2001:db8:1234:5678::1\n');
  await textOf('#balances li:first-child strong').toContain(nameOf(9));
  for (let i = 0; i < 3; i++) await page.keyboard.press('Tab');
  expect(await page.locator(':focus').getAttribute('aria-label')).toBe(
    `Tokens to add to ${nameOf(9)}`,
  );
});

test('a top-up tells its real change and why, shows debt, and happens once if its answer is lost', async () => {
  const upstream = await startUpstream((request, response) =>
    response.setHeader('x-cost', request.url.slice(1)).end(),
  );
  const { node, send, field, press, lookUp, textOf, loseNextAnswer } = await openDashboard({
    upstream: upstream.url,
    limits: { words: perDay(20, { settle: 'header:x-cost' }) },
  });
  const topUp = async (tokens) => {
    await field('Tokens to add to words').fill(`${tokens}`);
    await press('Top up');
  };
  await lookUp('127.0.0.1');
  await topUp(100);
  await textOf('.news').toBe('Nothing was added: it was already full, at 20.');

  await send(1, {}, '/70');
  await expect.poll(() => node.balances({ key: '127.0.0.1' })).toMatchObject([{ debt: 50 }]);
  await press('Look up');
  await textOf('.left').toBe('0 of 20 left, 50 in debt');
  await topUp(30);
  await textOf('.news').toBe(
    'Added 30 tokens. 30 went to its debt. From 50 in debt to 20 in debt.',
  );

  await loseNextAnswer('keys/top-up');
  await topUp(25);
  await textOf('#balances .problem').toContain('The change may have been made');
  await press('Top up');
  await textOf('.news').toMatch(/From 20 in debt to 5 left. An earlier try made this change/);
  await textOf('.left').toBe('5 of 20 left');
  await topUp(100);
  await textOf('.news').toBe(
    'Added 15 of the 100, as it holds at most 20. From 5 left to 20 left.',
  );
});

test('a look-up of a tenant shows what refuses it, its bans, and the name that was meant', async () => {
  const { api, send, press, lookUp, textOf } = await openDashboard({
    consumers: ACME,
    limits: {
      shared: perDay(100, { by: 'tenant' }),
      own: perDay(2, { by: 'consumer', ban: '1h' }),
      route: perDay(1, { by: ['tenant', 'endpoint'], match: { path: '/users/:id' } }),
    },
  });
  await send(1, withKey('ci-key'), '/users/7');
  expect(await send(2, withKey('ci-key'))).toEqual([200, 429]);
  await lookUp('Acme');
  await textOf('#lookup-outcome').toMatch(/That key is unused.* Did you mean acme$/);
  await press('acme');
  await textOf('#balances strong').toMatch(/^own ?refuses route ?refuses shared$/);
  await textOf('#balances .key').toBe('ci acme · GET /users/:id acme');
  await textOf('#balances li:first-child .problem').toMatch(/^Banned until \d{4}-/);

  await api('POST /api/bans', { tenant: 'acme', for: '1h' });
  await lookUp('ci');
  await textOf('#lookup-outcome').toContain('This caller is banned until');
  expect(await api('POST /api/keys/lookup', { key: 'ci' })).toMatchObject({ unused: false });
});

test('a plan from a token gives one balance, on the plan that any node saw last', async () => {
  const policy = {
    store: { url: (await forThisTest(startRedis())).url, timeout: PATIENT },
    jwt: { secret: JWT_SECRET, planClaim: 'plan', tenantClaim: 'org' },
    limits: {
      api: perDay(5, { by: 'tenant', plans: { pro: { burst: 50 }, max: { burst: 500 } } }),
    },
  };
  const [{ api, send, lookUp, textOf }, other] = await Promise.all([
    openDashboard(policy),
    startNode(policy),
  ]);
  await send(2, await withClaims({ org: 'acme', plan: 'pro' }));
  await lookUp('acme');
  await textOf('#balances .tag, .left').toBe('pro 48 of 50 left');

  await other.send(1, await withClaims({ org: 'acme', plan: 'max' }));
  await expect
    .poll(async () => (await api('POST /api/keys/lookup', { key: 'acme' })).balances)
    .toMatchObject([{ plan: 'max' }]);
  await lookUp('acme');
  await textOf('#balances .tag, .left').toBe('max 497 of 500 left');

  await lookUp('Acme');
  await textOf('#lookup-outcome').toMatch(/unused.* Did you mean acme .*No token of this caller/);
  await textOf('.left').toBe('5 of 5 left');
});

test('401s and a global limit’s refusals are counted, and name their callers', async () => {
  const { api, send, textOf } = await openDashboard({
    unknownCallers: 'refuse',
    consumers: ACME,
    limits: { site: perDay(1, { by: 'global', match: { path: '/site' } }) },
  });
  expect(await send(3, from('192.0.2.9'))).toEqual([401, 401, 401]);
  await textOf('#traffic').toMatch(/ 3 since start .*No valid key or token: 3/);
  await textOf('#traffic').not.toContain('No requests yet');
  await send(3, withKey('ci-key'), '/site');
  await textOf('#most-refused li').toBe(
    '192.0.2.9 No valid key or token 3 ci site, shared by all 2',
  );
  expect((await api('GET /api/top?distinct=true')).turnedAway).toHaveLength(2);
  expect((await api('GET /api/status')).rejections).toEqual({ UNKNOWN_CALLER: 3 });
});

test('an outage names those it turned away, stays in sight on a phone, and its notes end with it', async () => {
  const redis = await forThisTest(startRedis());
  const { page, send, lookUp, textOf } = await openDashboard(
    { store: { url: redis.url, timeout: '2s', onFailure: 'deny' } },
    PHONE,
  );
  await textOf('#store .state').toBe('Healthy');
  await redis.kill();
  expect(await send(2, from('192.0.2.1'))).toEqual([503, 503]);
  await textOf('#most-refused li').toBe('192.0.2.1 Redis was away 2');
  await lookUp('192.0.2.1');
  await textOf('#lookup-outcome').toContain('Redis is away');
  await textOf('#banner').toContain('Redis is not answering');
  expect(await page.evaluate(() => scrollY)).toBeGreaterThan(0);
  expect((await page.locator('#banner').boundingBox()).y).toBeGreaterThanOrEqual(0);

  await expect.poll(() => redis.launch()).toBe(true);
  await textOf('#banner, #lookup-outcome').toMatch(/ Top up Reset$/);
  await textOf('#banner, #lookup-outcome').not.toContain('Redis');
});

test('a reset warns if the bucket starts empty, and its dialog ends with the sign-in', async () => {
  const limits = { client: perDay(9, { start: 'empty' }) };
  const { node, page, field, press, lookUp, textOf } = await openDashboard({ limits });
  await lookUp('127.0.0.1');
  await field('Tokens to add to client').fill('4');
  await press('Top up');
  await textOf('.left').toBe('4 of 9 left');
  await press('Reset');
  await textOf('dialog').toContain('starts empty, so a reset takes away its 4 tokens');

  await node.reload({ admin: { listen: '127.0.0.1:0', token: 'sesame' } });
  await textOf('#connection').toBe('Locked');
  expect(await page.locator('dialog').count()).toBe(0);
});

test('a bad edit is shown with its line, a row goes with its limit, and a frozen node is not live', async () => {
  const { node, page, textOf } = await openDashboard(
    {
      limits: { ...THREE_A_DAY, old: perDay(1) },
    },
    undefined,
    spawnGateway,
  );
  await page.getByRole('button', { name: 'old' }).focus();
  await node.reload({ limits: { client: { rate: 'often' } } });
  await textOf('#reload-error').toMatch(/policy\.yaml:\d+.*often/);
  await node.reload({ limits: THREE_A_DAY });
  await textOf('#reload-error, #limits tbody button').toBe('client');

  node.child.kill('SIGSTOP');
  await textOf('#connection').toBe('Not answering');
  node.child.kill('SIGCONT');
  await textOf('#connection, #banner').toBe('Live');
});

test('keys are shown as names, or with the reason that they have none', async () => {
  const limits = { own: perDay(1, { by: 'tenant' }), raw: perDay(1, { by: 'header:x-api-key' }) };
  const { send, textOf } = await openDashboard({ consumers: ACME, limits });
  await send(2, withKey('ci-key'));
  await textOf('#most-refused .key').toMatch(
    /^acme [\w-]{8}… \(header:x-api-key is kept only as a fingerprint\)$/,
  );
  await send(1);
  await textOf('#heaviest .key').toContain('127.0.0.1 (no tenant, so by address)');
});
