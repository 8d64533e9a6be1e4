// Everyday tasks on one gateway, each with the slip or the scale that makes it hard.

import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hashed, perDay } from '../support/admin.js';
import { from, inDays, openDashboard, typedTime, withKey } from '../support/dashboard.js';
import { atOnce, forThisTest } from '../support/fleet.js';
import { SOLD } from '../support/plans.js';
import { startRedis } from '../support/redis-servers.js';

const DAILY = { daily: perDay(2, { by: 'tenant', plans: { pro: { burst: 100 } } }) };
const listed = (name, tenant) => ({ [name]: { keys: hashed(`${name}-key`), tenant } });

test('a higher limit is set for a week, shown beside the plan, and asked about at an upgrade', async () => {
  const limits = { ...SOLD, own: perDay(9, { by: 'consumer' }) };
  const { page, api, visit, press, submit, follow, field, textOf } = await openDashboard({
    limits,
  });
  await api('PUT /api/consumers/ann', { tenant: 'acme' });
  const end = typedTime(inDays(7));
  await visit('tenant?name=acme');
  await submit('Set own numbers', { Rate: '50/h', End: end });
  await textOf('dialog .problem').toMatch(/^Rate: has another period/);
  await field('Rate').fill('50/month');
  await field('Overage').fill('10');
  await press('Save');
  await textOf('#numbers tbody').toContain(
    `monthly rate 50/month, overage 10 ${end.replace('T', ' ')}`,
  );
  await textOf('#balances .tag, .left').toBe('own numbers 50 of 50 left');

  await follow('ann');
  await submit('Set own numbers', { Allowance: 'unlimited' });
  await textOf('#plan .tag').toBe('own numbers tenant’s own numbers');
  await submit('Change: own', { Allowance: '', Burst: '30' });
  await textOf('#numbers tbody').toContain('own burst 30 No end');
  await submit('End now: own');
  await textOf('#numbers .empty').toBe('It has none.');
  await visit('customers?list=tenants');
  await textOf('#customers .tag').toBe('own numbers');

  await follow('acme');
  await submit('Change plan', { Plan: 'capped', 'Its own numbers': 'keep' });
  await textOf('#plan').toMatch(/capped ?own numbers/);
  const sooner = typedTime(inDays(2));
  await submit('Schedule', { Plan: 'pro', From: sooner, 'Its own numbers': 'end' });
  await textOf('#numbers tbody').toContain(sooner.replace('T', ' '));
  await submit('Change plan', { Plan: 'pro' });
  expect(await page.locator('select:invalid').getAttribute('name')).toBe('numbers');
  await field('Its own numbers').selectOption('end');
  await press('Save');
  await textOf('#balances .tag, .left').toBe('pro 5 of 5 left');

  await api('PATCH /api/tenants/acme', { limits: { monthly: 'unlimited' }, until: inDays(-1) });
  await page.reload();
  await textOf('#plan .tag, #numbers .empty').toMatch(/^They ended at /);
});

test('refusals add up over limits, and a chosen ranking does not narrow the next look-up', async () => {
  const at = (path, more) => perDay(1, { match: { path }, ...more });
  const { page, send, follow, lookUp, textOf } = await openDashboard({
    consumers: listed('ci', 'acme'),
    limits: { a: at('/a'), b: at('/b'), paid: at('/paid', { by: 'tenant' }) },
  });
  await send(1 + 30, from('192.0.2.1'), '/a');
  await send(1 + 25, from('192.0.2.1'), '/b');
  await send(1 + 40, from('192.0.2.2'), '/a');
  await send(1 + 1, withKey('ci-key'), '/paid');
  await textOf('#most-refused li').toBe('192.0.2.1 a +1 more 55 192.0.2.2 a 40 acme paid 1');

  await page.locator('#most-refused button', { hasText: '192.0.2.2' }).click();
  await textOf('#balances strong').toMatch(/^a ?refuses$/);
  await lookUp('acme');
  await textOf('#balances strong').toMatch(/^paid ?refuses$/);
  await follow('Page of the tenant acme');
  await textOf('#summary h2').toMatch(/^acme ?tenant$/);
});

test('usage and refusals are searched as the lists are, and an export has the typed filters', async () => {
  const { page, send, visit, press, field, textOf } = await openDashboard({
    consumers: { ...listed('ci', 'Oldco'), ...listed('bot', 'other') },
    limits: { ...DAILY, raw: perDay(1, { by: 'header:x-secret', match: { path: '/raw' } }) },
  });
  for (const key of ['ci-key', 'bot-key']) await send(3, withKey(key));
  await send(2, { 'x-secret': 'hush', ...from('192.0.2.10') }, '/raw');
  const exported = async () => {
    const [download] = await Promise.all([page.waitForEvent('download'), press('Export CSV')]);
    return {
      name: download.suggestedFilename(),
      text: readFileSync(await download.path(), 'utf8'),
    };
  };
  await visit('usage');
  await field('From (UTC)').fill('2020-01-01');
  await field('To (UTC)').fill('2020-01-31');
  expect(await exported()).toEqual({
    name: 'usage-by-tenant-2020-01-01-to-2020-01-31.csv',
    text: expect.not.stringContaining('Oldco'),
  });
  await field('To (UTC)').fill('2999-01-01');
  await field('Name').fill('oldco');
  const { text } = await exported();
  expect(text).toContain('Oldco');
  expect(text).not.toContain('other');
  await textOf('tbody td:first-child').toBe('Oldco');

  await visit('refusals');
  for (const [caller, found] of [
    ['ci-key', /^ci Oldco/],
    ['hush', /^192.0.2.10$/],
    ['192.0.2.1', /^$/],
    ['OTH', /^bot other [^ ]+ [^ ]+$/],
  ]) {
    await field('Caller').fill(caller);
    await Promise.all([page.waitForResponse('**/refusals/search'), press('Search')]);
    await textOf('td[data-label=Caller]').toMatch(found);
    expect(page.url()).not.toContain(caller);
  }
  expect(page.requested.join()).not.toMatch(/ci-key|hush/);
});

test('an Add that failed cannot take over a customer whom somebody else has added since', async () => {
  const { page, api, visit, press, submit, textOf } = await openDashboard({ limits: DAILY });
  await visit('customers');
  await page.route('**/api/consumers/ann', (route) => route.abort(), { times: 1 });
  await submit('Add a consumer', { Name: 'ann', Tenant: 'mine' });
  await textOf('dialog .problem').toContain('Try again');
  await api('PUT /api/consumers/ann', { tenant: 'theirs' });
  await press('Add');
  await textOf('dialog .problem').toBe('There is already a consumer of that name.');
  expect((await api('GET /api/consumers/ann')).tenant).toBe('theirs');

  const add = (name) =>
    api(`PUT /api/tenants/${name}`, {}, { 'if-none-match': '*', 'idempotency-key': name });
  expect((await add('theirs')).status).toBe(412);
  expect((await add('new')).status).toBe(200);
  expect((await add('new')).status, 'a repeat of one’s own').toBe(200);
});

test('among 2,000 bans every row shows its own, its tenant’s and a limit’s', async () => {
  const names = Array.from({ length: 20 }, (_, i) => `c${10 + i}`);
  const { api, send, visit, follow, textOf } = await openDashboard({
    state: 'none',
    consumers: Object.assign(listed('ann', 'acme'), ...names.map((name) => listed(name))),
    limits: { own: perDay(1, { by: 'consumer', ban: '1h' }) },
  });
  await send(2, withKey('ann-key'));
  const ban = (body) => api('POST /api/bans', { for: '1h', ...body });
  for (let i = 0; i < 20; i++) await atOnce(100, (j) => ban({ ip: `10.0.${i}.${j}` }));
  for (const consumer of [...names, 'ann']) await ban({ consumer });
  const { until } = await ban({ tenant: 'acme', for: '7d' });
  await visit('customers');
  await textOf('tr:has([data-tone=bad]) strong').toBe(['ann', ...names].join(' '));
  await textOf('tbody tr:first-child [data-tone=bad]').toMatch(
    new RegExp(
      `^tenant banned until ${until.slice(0, 10)} \\S+ banned until .* banned by own until `,
    ),
  );
  await follow('Bans');
  await textOf('.pager span').toBe('1–25 of 2,023');
});

test('an error or a warning shows for as long as it is true, also in a pause', async () => {
  const redis = await forThisTest(startRedis());
  const { page, visit, press, field, lookUp, textOf } = await openDashboard({
    store: { url: redis.url, timeout: '2s' },
  });
  await visit('refusals');
  await page.route('**/api/**', (route) => route.abort());
  await press('Search');
  await textOf('#refusals .problem').toBe('The node did not answer.');
  await press('Pause');
  await textOf('#connection').toBe('Disconnected');
  await page.unroute('**/api/**');
  await textOf('#connection, #banner, #refusals .problem').toBe('Paused');
  await press('Resume');

  await visit('');
  await lookUp('192.0.2.1');
  await field('Tokens to add to client').fill('1');
  // Redis goes away between the press and its arrival.
  await page.route('**/keys/top-up', (route) => redis.kill().then(() => route.continue()));
  await press('Top up');
  await textOf('#lookup-outcome').toContain('Redis is away: this is the node’s share');
  await textOf('#banner').toContain('Redis is not answering');
  await textOf('#balances .problem').toContain('Redis');
  await textOf('#balances .problem').not.toContain('Idempotency');
  await press('Pause');
  await textOf('#connection, #banner').toMatch(/^Paused Redis is not answering/);
  await expect.poll(() => redis.launch()).toBe(true);
  await textOf('#banner').toBe('');
});

test('page 200 and the focus are kept through Back and a removal, in the order of the alphabet', async () => {
  const many = Array.from({ length: 4997 }, (_, i) => [`c${1000 + i}`, { keys: [] }]);
  const { page, api, visit, press, submit, focused, textOf } = await openDashboard({
    consumers: Object.fromEntries(many),
  });
  for (const name of ['Zeta', 'acme', 'yak', 'Yew']) await api(`PUT /api/consumers/${name}`, {});
  await visit('customers');
  await textOf('tbody strong').toMatch(/^acme c1000 /);
  await visit('customers?after=c5948');
  await textOf('.pager span').toBe('4,951–4,975 of 5,001');
  await page.getByRole('button', { name: 'Search' }).focus();
  for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await textOf('tbody strong').toMatch(/^c5974 .* c5996 yak Yew$/);
  await focused().toBe('Next');

  await page.getByRole('link', { name: 'yak' }).press('Enter');
  await textOf('#summary h2').toContain('yak');
  await page.goBack();
  await focused().toBe('yak');
  await textOf('.pager span').toBe('4,976–5,000 of 5,001');
  await submit('Remove: yak');
  await textOf('tbody strong').toMatch(/ c5996 Yew Zeta$/);
  await focused().toBe('Yew');
  await press('Previous');
  await textOf('.pager span').toBe('4,951–4,975 of 5,000');
  expect((await api('GET /api/consumers?limit=1')).consumers, 'by codes').toMatchObject([
    { name: 'Yew' },
  ]);
});

test('a form says what is wrong in its own words, and an expired key is marked', async () => {
  const { page, api, visit, press, submit, field, textOf } = await openDashboard({ limits: DAILY });
  await visit('customers');
  await submit('Add a consumer', { Name: '   ' });
  expect(await page.locator('input:invalid:focus').getAttribute('name')).toBe('name');
  await textOf('dialog').toContain('A plan that is counted by tenant needs one.');
  await field('Name').fill('..');
  await press('Add');
  await textOf('dialog .problem').toBe('Name: cannot be only dots');
  await field('Name').fill('ann');
  await field('Plan').selectOption('pro');
  await press('Add');
  await textOf('dialog .problem').toMatch(
    /^Tenant: is required, as this plan changes the limit daily/,
  );
  await field('Tenant').fill('acme');
  await press('Add');

  await submit('Issue a key', { Expiry: typedTime(inDays(1)) });
  await field('New key').waitFor();
  // A stalled machine may take longer than a key lasts to issue it, and then tries again.
  await expect
    .poll(() =>
      api('POST /api/consumers/ann/keys', { expiresAt: new Date(Date.now() + 500).toISOString() }),
    )
    .toMatchObject({ status: 201 });
  await textOf('#keys .tag').toBe('expired');
  await textOf('#keys tr:has(.tag) button').toBe('Revoke');
});

test.each([
  ['320 px', 320, 16],
  ['320 px with large text', 320, 24],
  ['a laptop with very large text', 1100, 32],
])('tabs, cards and dialogs fit %s', async (_, width, standard) => {
  const { page, api, visit, press, submit, overflowing, textOf } = await openDashboard(
    { limits: SOLD },
    { viewport: { width, height: 700 } },
  );
  const browser = await page.context().newCDPSession(page);
  await browser.send('Page.setFontSizes', { fontSizes: { standard } });
  const name = 'W'.repeat(64);
  await api(`PUT /api/tenants/${name}`, {
    plan: 'mixed',
    limits: { monthly: { rate: '9/month' } },
    metadata: { [name]: name },
  });
  await api(`POST /api/tenants/${name}/credits`, { limit: 'monthly', amount: 1e9, reason: name });
  await api(`PUT /api/consumers/${name}`, { tenant: name });

  await visit(`tenant?name=${name}`);
  for (const part of ['#credits td', '#changes td', '#periods td', '#consumers td', '.left'])
    await textOf(part).not.toBe('');
  expect(await page.evaluate(() => getComputedStyle(document.documentElement).fontSize)).toBe(
    `${standard}px`,
  );
  for (const opener of ['Schedule', 'Set own numbers', 'Edit metadata']) {
    await press(opener);
    expect(await overflowing(), opener).toEqual([]);
    await press('Cancel');
  }
  await visit(`consumer?name=${name}`);
  await submit('Issue a key');
  await textOf('#keys').toMatch(/Copy it now.* Revoke$/);
  expect(await overflowing()).toEqual([]);
});
