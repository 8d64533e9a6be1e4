// The page of one customer, what each role is offered, and events that a webhook has not taken.

import { expect, test } from 'vitest';
import { patchBetween } from '../../src/admin/dashboard/customer/merge-patch.ts';
import { hashed, perDay } from '../support/admin.js';
import { inDays, openDashboard, typedTime, withKey } from '../support/dashboard.js';
import { SOLD, startReceiver } from '../support/plans.js';

const SHOP = { unknownCallers: 'refuse', limits: SOLD };

/** The tenant acme has the consumer ann, and months that turn in a fortnight, so that no test sees that by chance. */
async function openShop(tenant, settings) {
  const dashboard = await openDashboard({ ...SHOP, ...settings });
  const { api, send } = dashboard;
  await api('PUT /api/tenants/acme', { billingAnchor: inDays(14), ...tenant });
  await api('PUT /api/consumers/ann', { tenant: 'acme' });
  const { key, id } = await api('POST /api/consumers/ann/keys', {});
  return { ...dashboard, id, spend: (count) => send(count, withKey(key)) };
}

test('each term of a tenant is changed on its page, and no change touches another', async () => {
  const { page, api, visit, press, submit, field, textOf } = await openShop({
    plan: 'capped',
    metadata: { stripe: 'cus_1', old: { a: 1 } },
  });
  const tenant = () => api('GET /api/tenants/acme');
  const { billingAnchor } = await tenant();
  const [soon, later] = [inDays(3), inDays(9)].map(typedTime);
  await visit('tenant?name=acme');

  await submit('Change plan', { Plan: 'pro' });
  await textOf('#plan').toContain('Plan pro');
  await submit('Schedule', { Plan: 'prepaid', From: '2020-01-01T00:00' });
  await textOf('dialog .problem').toBe('From: is in the past');
  await field('From').fill(soon);
  await press('Save');
  await textOf('#plan').toContain(`prepaid from ${soon.replace('T', ' ')}`);
  await submit('Change day');
  await submit('Edit metadata', { Fields: '[' });
  await textOf('dialog .problem').toMatch(/^Fields: must be a JSON object/);
  await api('PATCH /api/tenants/acme', { metadata: { meanwhile: true } });
  await field('Fields').fill('{"stripe": "cus_2"}');
  await press('Save');
  await textOf('#metadata tbody').toBe('stripe cus_2 meanwhile true');
  expect(await tenant()).toMatchObject({ plan: 'pro', billingAnchor, next: { plan: 'prepaid' } });

  await submit('Call off');
  await textOf('#plan').toContain('No change is due');
  await submit('Change day', { 'Start of a period': later });
  await textOf('#plan').toContain(`Counted from ${later.replace('T', ' ')}`);
  await textOf('#changes tbody tr:first-child').toMatch(/Changed a tenant Billing day: .* → /);
  await textOf('#changes').toContain('Plan: capped → pro');
  expect((await tenant()).metadata).toEqual({ stripe: 'cus_2', meanwhile: true });
  expect(page.problems.filter((problem) => !problem.includes('400'))).toEqual([]);
});

test('credits are added once, spent and taken away, and usage tells them from overage', async () => {
  const { api, spend, visit, press, submit, field, textOf, loseNextAnswer } = await openShop({
    plan: 'capped',
  });
  await spend(6);
  await visit('tenant?name=acme');
  await textOf('#balances .left, .extras').toBe('0 of 5 left Overage in this period: 1');
  await api('PATCH /api/tenants/acme', { plan: 'mixed' });

  await loseNextAnswer('tenants/acme/credits');
  await submit('Add credits', { Amount: '100', Reason: 'Invoice 7' });
  await textOf('dialog .problem').toContain('may have been made');
  await press('Add');
  await textOf('#credits tbody').toMatch(/^\S+ \S+ monthly \+100 Invoice 7$/);
  expect(await spend(3)).toEqual([200, 200, 200]);

  await submit('Take away', { Amount: '500' });
  await textOf('dialog .problem').toBe('Amount: would take away more than the balance of 97');
  await field('Amount').fill('7');
  await press('Take');
  await textOf('#credits .figures').toBe('monthly 90 3 spent in all');
  await textOf('#credits td.number').toBe('−7 +100');
  await textOf('.extras').toBe('Then credits: 90 left');
  await textOf('#periods tbody').toMatch(
    /^This period .* 9 0 monthly: 9 of which 1 overage of which 3 from credits Last period 0 0$/,
  );
  await submit('Reset');
  await textOf('#balances .left').toBe('2 of 2 left');
  await textOf('#changes tbody tr:first-child').toContain('Reset a key monthly: 0 → 2 left');
});

test('one dialog makes one grant after a lost answer, and a new dialog makes another', async () => {
  const { visit, press, submit, field, textOf, loseNextAnswer } = await openShop({
    plan: 'prepaid',
  });
  await visit('tenant?name=acme');
  await loseNextAnswer('tenants/acme/credits');
  await submit('Add credits', { Amount: '100' });
  await textOf('dialog .problem').toContain('may have been made');
  await field('Reason').fill('Invoice 7');
  await press('Add');
  await textOf('dialog .problem').toContain('was made after all');
  await press('Cancel');
  await submit('Add credits', { Amount: '100' });
  await textOf('#credits td.number').toBe('+100 +100');
});

test('a billing day is typed in the zone of its limit, and own numbers follow a schedule that moves', async () => {
  const [at, later] = [inDays(3), inDays(9)];
  const { api, visit, submit, textOf } = await openShop(
    { limits: { monthly: { rate: '9/month' } }, until: at, next: { plan: 'pro', at } },
    { limits: { monthly: { ...SOLD.monthly, timezone: 'Asia/Tokyo' } } },
  );
  const tenant = () => api('GET /api/tenants/acme');
  await visit('tenant?name=acme');
  await submit('Change day', { 'Start of a period': '2027-03-01T00:00' });
  await textOf('#plan').toContain('Counted from 2027-03-01 00:00 Asia/Tokyo');
  expect((await tenant()).billingAnchor).toBe('2027-02-28T15:00:00.000Z');
  await submit('Schedule', { From: typedTime(later), 'Its own numbers': 'end' });
  await expect.poll(async () => (await tenant()).until).not.toBe(at);
  const { until, next } = await tenant();
  expect(until).toBe(next.at);
});

test('a consumer’s key is paused and resumed, and its balances are not a namesake’s', async () => {
  const limits = { ...SOLD, own: perDay(9, { by: 'consumer' }) };
  const { api, id, spend, visit, press, follow, field, textOf } = await openShop(
    { plan: 'pro' },
    { limits },
  );
  await api('PUT /api/tenants/ann', {});
  await spend(2);
  await visit('consumer?name=ann');
  await textOf('#balances .key, .left').toBe('3 of 5 left acme 7 of 9 left ann');
  await textOf('#plan').toMatch(/its tenant, acme, and are changed there. Plan pro Next/);
  await textOf('#plan button').toBe('');

  await press(`Pause: ${id}`);
  await textOf('#keys .tag').toBe('paused');
  expect(await spend(1)).toEqual([401]);
  await press(`Resume: ${id}`);
  await textOf('#keys .tag').toBe('');
  await field('Tokens to add to own').fill('1');
  await field('Tokens to add to own').press('Enter');
  await textOf('.left').toBe('3 of 5 left 8 of 9 left');
  await follow('acme');
  await textOf('#summary h2').toMatch(/^acme ?tenant$/);
  await textOf('#balances .key').toBe('acme');
  expect((await api('GET /api/consumers/ann/balances')).balances).toHaveLength(2);
  expect((await api('GET /api/tenants/nobody/balances')).status).toBe(404);
  await visit('tenant?name=nobody');
  await textOf('#summary').toContain('There is no record of this tenant.');
});

test('each role is offered only what it may do, and nobody what the policy file fixes', async () => {
  const token = Object.fromEntries(
    ['viewer', 'support', 'admin'].map((role) => [`a-${role}`, { secret: `${role}-secret`, role }]),
  );
  const { page, api, visit, press, submit, field, textOf } = await openDashboard({
    ...SHOP,
    admin: { listen: '127.0.0.1:0', token },
    consumers: { listed: { keys: hashed('listed-key'), tenant: 'house' } },
  });
  const asAdmin = (line, body) => api(line, body, { authorization: 'Bearer admin-secret' });
  await asAdmin('PUT /api/consumers/ann', { tenant: 'acme' });
  await asAdmin('POST /api/consumers/ann/keys', {});
  await asAdmin('POST /api/bans', { ip: '192.0.2.0/24', for: '1h' });
  await asAdmin('POST /api/bans', { ip: '2001:db8::1', for: '1h' });
  const signIn = async (role) => {
    await field('Admin token').fill(`${role}-secret`);
    await press('Open the dashboard');
  };
  /** Waits until every card has its answer, since a button that is missing proves nothing before that. */
  const expectButtons = async (route, ready, buttons) => {
    await visit(route);
    for (const selector of ready) await page.locator(selector).first().waitFor();
    await textOf('main button').toBe(buttons);
  };
  const [tenant, consumer] = [
    ['#credits', '#consumers td', '.left'],
    ['#keys td', '.left'],
  ];

  await signIn('viewer');
  await expectButtons('tenant?name=acme', tenant, '');
  await expectButtons('consumer?name=ann', consumer, '');
  await expectButtons('customers', ['#customers td'], 'Search');
  await expectButtons('customers?list=bans', ['text=192.0.2.0/24'], 'Search');
  await press('Forget token');

  await signIn('support');
  await expectButtons('customers?list=bans', ['td'], 'Ban an address Search Lift ban');
  await textOf('tr:has(button) td:first-child').toBe('2001:db8::/64 (address)');
  await expectButtons('tenant?name=acme', tenant, 'Ban Ban this tenant Top up Reset');
  await expectButtons('consumer?name=ann', consumer, 'Ban this consumer Top up Reset');
  await submit('Ban this consumer', { Reason: 'Abuse' });
  await textOf('#changes tbody tr:first-child').toMatch(
    /Banned a caller Until .* Abuse a-support$/,
  );
  await press('Forget token');

  await signIn('admin');
  await expectButtons('consumer?name=listed', consumer, 'Ban this consumer Top up Reset');
  await expectButtons('tenant?name=house', tenant, 'Ban Ban this tenant Top up Reset Add credits');
  expect(page.problems.filter((problem) => !problem.includes('401'))).toEqual([]);
});

test('events that a webhook refuses are announced, explained and retried', async () => {
  const [broken, sound] = await Promise.all([startReceiver(), startReceiver()]);
  broken.status = 500;
  const { node, page, api, press, follow, field, textOf } = await openShop(
    {},
    { webhooks: [broken.webhook] },
  );
  await api('PATCH /api/tenants/acme', { plan: 'pro' });
  await textOf('#undelivered').toMatch(/^1 event could not be delivered/);
  await follow('See why');
  await textOf('tbody').toMatch(/plan.changed evt_\w+ acme 127.0.0.1:\d+#\w+ .*500/);

  // Nothing is tried for a webhook that is gone, so only the button can deliver this.
  const token = { ann: { secret: 'support-secret', role: 'support' } };
  await node.reload({ webhooks: [sound.webhook], admin: { listen: '127.0.0.1:0', token } });
  await field('Admin token').fill('support-secret');
  await press('Open the dashboard');
  await textOf('tbody').toContain('This webhook is no longer in the policy');
  await textOf('main button').toBe('');
  await node.reload({ webhooks: [sound.webhook] });
  await press('Retry now');
  await expect.poll(() => sound.taken).toMatchObject([{ type: 'plan.changed' }]);
  await textOf('.news').toBe('Retried 1 event.');
  await Promise.all([page.waitForResponse('**/deliveries?limit=1'), follow('Nodes')]);
  await textOf('#nodes h2, #undelivered').toBe('Nodes');
});

test.each([
  [{ a: 1, b: 2 }, { a: 1 }, { b: null }],
  [{ a: { b: 1, c: 2 } }, { a: { c: 3 } }, { a: { b: null, c: 3 } }],
  [{ a: [1, 2] }, { a: [1], constructor: 0 }, { a: [1], constructor: 0 }],
])('metadata goes from %j to %j by the patch %j', (before, after, patch) => {
  expect(patchBetween(before, after)).toEqual(patch);
});
