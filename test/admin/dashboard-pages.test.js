import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { hashed, perDay, startNode } from '../support/admin.js';
import { from, openDashboard, PHONE, withKey } from '../support/dashboard.js';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { call } from '../support/http.js';
import { startPostgres } from '../support/postgres.js';
import { startRedis } from '../support/redis-servers.js';

const SHOP = {
  unknownCallers: 'refuse',
  consumers: { listed: { keys: hashed('listed-key'), tenant: 'house' } },
  limits: { daily: perDay(2, { by: 'tenant', plans: { pro: { burst: 100 } } }) },
};

test('by keyboard alone, a customer is added, given a key and a plan, banned and cut off', async () => {
  const { page, send, textOf } = await openDashboard(SHOP);
  const { keyboard } = page;
  const focusedName = () =>
    page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  const choose = async (name) => {
    await expect
      .poll(async () => {
        if ((await focusedName()) !== name) await keyboard.press('Tab');
        return focusedName();
      })
      .toBe(name);
    await keyboard.press('Enter');
  };
  const inDialog = async (name) => {
    await choose(name);
    await page.locator('dialog :focus').waitFor();
  };
  await choose('Customers');
  await textOf('tbody').toMatch(/^listed ?read-only.* None Ban$/);
  await inDialog('Add a consumer');
  await keyboard.type('ci');
  await keyboard.press('Tab');
  await keyboard.type('acme\n');
  await textOf('#summary h2').toMatch(/^ci ?consumer$/);

  await inDialog('Issue a key');
  await choose('Issue');
  const key = await page.locator('.secret:focus').inputValue();
  expect(await send(3, withKey(key))).toEqual([200, 200, 429]);
  await inDialog('Ban this consumer');
  await keyboard.press('Escape');
  await expect.poll(focusedName).toBe('Ban this consumer');

  await choose('acme');
  await inDialog('Change plan');
  await keyboard.press('ArrowDown');
  await choose('Save');
  await textOf('#consumers tbody').toMatch(/^ci 1 key pro/);
  expect(await send(1, withKey(key))).toEqual([200]);

  await inDialog('Ban: ci');
  await keyboard.press('Enter');
  await textOf('#consumers tbody').toContain('banned until');
  expect(await send(1, withKey(key))).toEqual([403]);
  await choose('ci');
  await inDialog('Lift ban');
  await choose('Lift');
  await textOf('#bans .empty').toBe('It is not banned.');
  expect(await send(1, withKey(key))).toEqual([200]);

  const id = await page.locator('#keys code').innerText();
  expect(await page.locator('.secret').count()).toBe(0);
  await inDialog(`Revoke: ${id}`);
  await choose('Revoke key');
  await textOf('#keys .empty').toBe('It has no keys.');
  expect(await send(1, withKey(key))).toEqual([401]);
  expect(page.problems).toEqual([]);
});

test('lists are paged and searched, and no change is doubled or overwrites a customer', async () => {
  const { api, field, press, submit, follow, textOf, loseNextAnswer } = await openDashboard(SHOP);
  await api('PUT /api/tenants/big', { limits: { daily: { burst: 7 } } });
  await atOnce(30, (i) => api(`PUT /api/consumers/c${10 + i}`, { tenant: 'big' }));
  await follow('Customers');
  await textOf('tbody strong').toMatch(/^c10 .* c34$/);
  await press('Next');
  await textOf('tbody strong').toBe('c35 c36 c37 c38 c39 listed');
  await press('Previous');
  await textOf('tbody strong').toMatch(/^c10 /);
  await field('Search consumers').fill('C22');
  await press('Search');
  await textOf('tbody strong').toBe('c22');

  await press('Add a consumer');
  await field('Name').fill('c22');
  await press('Add');
  await textOf('dialog .problem').toBe('There is already a consumer of that name.');
  await press('Cancel');

  await follow('c22');
  await loseNextAnswer('consumers/c22/keys');
  await submit('Issue a key');
  await textOf('dialog .problem').toContain('may have been made');
  await press('Issue');
  await textOf('#keys .banner').toContain('the answer that held it was lost');
  expect((await api('GET /api/consumers/c22')).keys).toHaveLength(1);
  await submit('Remove this consumer');
  await textOf('.pager span').toBe('1–25 of 30');

  await follow('Tenants');
  await textOf('tbody strong').toBe('big house');

  await follow('Bans');
  await press('Ban an address');
  await field('Address or range').fill('nonsense');
  await press('Ban');
  await textOf('dialog .problem').toMatch(/^Address or range: /);
  await field('Address or range').fill('192.0.2.0/24');
  await press('Ban');
  await textOf('tbody').toMatch(/^192.0.2.0\/24/);
});

test('on a phone, every page fits and names stay text, in the CSV too', async () => {
  const { page, api, send, press, submit, follow, field, textOf } = await openDashboard(
    SHOP,
    PHONE,
  );
  const name = `=<img src=x onerror=alert(1)>${'W'.repeat(30)}`;
  const path = `/api/consumers/${encodeURIComponent(name)}`;
  await api(`PUT ${path}`, { tenant: name });
  await send(3, withKey((await api(`POST ${path}/keys`, {})).key));
  await send(1, withKey('listed-key'));
  const expectToFit = async (text) => {
    await textOf('main').toContain(text);
    const sizes = await page
      .locator('html, .card')
      .evaluateAll((all) => all.map((each) => each.scrollWidth - each.clientWidth));
    expect([Math.max(...sizes), await page.locator('main img').count()]).toEqual([0, 0]);
  };
  await expectToFit(name);
  await follow('Customers');
  await follow(name);
  await submit('Issue a key');
  await expectToFit('Copy it now');
  await follow('Nodes');
  await expectToFit('this node');
  await follow('Refusals');
  await expectToFit(`daily ${name}`);

  await follow('Usage');
  // The day may have turned since the requests.
  await field('From (UTC)').fill('2020-01-01');
  await field('To (UTC)').fill('2999-01-01');
  await field('By').selectOption('consumer');
  await press('Show');
  await textOf('tbody').toBe(`${name} By day 2 1 2 listed By day 1 0 1`);
  await expectToFit('Allowed 3');
  await expect.poll(() => page.locator('.days > span').count()).toBe(401);
  const [download] = await Promise.all([page.waitForEvent('download'), press('Export CSV')]);
  expect(readFileSync(await download.path(), 'utf8')).toContain(`,'${name},'${name},`);
  await follow('By day: listed');
  await textOf('tbody').toMatch(/^\d{4}-\d\d-\d\d 1 0 1$/);
  expect(page.problems).toEqual([]);
});

test('with two gateways on one Redis, one dashboard runs and watches both', async () => {
  const policy = {
    ...SHOP,
    store: { url: (await forThisTest(startRedis())).url, timeout: PATIENT },
    database: (await forThisTest(startPostgres())).url,
  };
  const { node, page, api, field, press, submit, follow, textOf } = await openDashboard(policy);
  const other = await startNode({ ...policy, upstream: node.policy.upstream });
  await api('PUT /api/consumers/ci', { tenant: 'acme' });
  await follow('Customers');
  await follow('ci');
  await submit('Issue a key');
  const headers = { ...withKey(await field('New key').inputValue()), ...from('192.0.2.1') };
  await expect.poll(() => other.send(1, headers)).toEqual([200]);
  await other.send(1, headers);
  const { requestId } = (await call(other.url, '/orders', { headers })).json().error;

  await follow('Overview');
  await textOf('#most-refused').toMatch(/^Most refused Whole fleet .* acme daily 1/);
  await expect.poll(async () => (await api('GET /api/refusals?key=ci')).refusals).toHaveLength(1);
  await follow('Refusals');
  await field('Request id').fill(requestId);
  await press('Search');
  await textOf('tbody').toMatch(
    new RegExp(`^\\S+ \\S+ GET /orders ${requestId} ci .* daily acme$`),
  );
  await field('Request id').fill('');
  await field('Caller').fill('nobody');
  await press('Search');
  await textOf('.empty').toBe('No refusal that is kept matches.');
  await follow('Usage');
  await field('From (UTC)').fill('2020-01-01');
  await press('Show');
  await textOf('tbody').toBe('acme By day 2 1 2');

  await follow('Nodes');
  await textOf('#nodes .tag, tbody .muted').toMatch(
    /^(this node )?No errors (this node )?No errors$/,
  );
  await other.reload({ limits: { ...SHOP.limits, added: perDay(5) } });
  await other.reload({ limits: { added: { rate: 'often' } } });
  await textOf('tbody tr:not(:has-text("this node"))').toMatch(
    /newest loaded .* The last reload failed .*often/,
  );
  await textOf('tbody tr:has-text("this node")').toContain('older');
  expect(page.problems).toEqual([]);
});
