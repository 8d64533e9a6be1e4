import { expect, test } from 'vitest';
import { History, outcomeCounter } from '../../src/admin/dashboard/history.ts';
import { escapeKey, unescapeKey } from '../../src/admin/dashboard/key-text.ts';
import { startNode } from '../support/admin.js';
import { from, openDashboard, PHONE, THREE_A_DAY } from '../support/dashboard.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { call } from '../support/http.js';
import { startRedis } from '../support/redis-servers.js';

/** Whether the traffic chart has a pixel in the colour of a line, clear of the zero at its foot. */
const isDrawn = (page, outcome) =>
  page.locator('#traffic canvas').evaluate((canvas, variable) => {
    const hex = getComputedStyle(canvas).getPropertyValue(variable);
    const colour = hex.match(/\w\w/g).map((pair) => Number.parseInt(pair, 16));
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height - 30);
    return data.some(
      (_, i) =>
        i % 4 === 0 && [...colour, 255].every((part, j) => Math.abs(data[i + j] - part) < 50),
    );
  }, `--${outcome}`);

test('traffic on Redis fills the charts and lists, and a refused client is put right', async () => {
  const redis = await forThisTest(startRedis());
  const { page, node, send, press, textOf } = await openDashboard({
    store: { url: redis.url, timeout: PATIENT },
    limits: { ...THREE_A_DAY, site: { rate: '10/day', by: 'global' } },
  });
  await textOf('#traffic .chart-note').toBe('No requests yet');
  await textOf('#store .state').toBe('Healthy');
  expect(await isDrawn(page, 'refused')).toBe(false);

  expect(await send(5)).toEqual([200, 200, 200, 429, 429]);
  await textOf('#traffic .figures').toMatch(/3 since start Refused .* 2 since start/);
  for (const line of ['allowed', 'refused'])
    await expect.poll(() => isDrawn(page, line)).toBe(true);
  await textOf('#limits tbody tr:first-child').toMatch(
    /^client .* 3 in all .* 2 in all empty for \d+%/,
  );
  expect(await page.locator('.sparkline .refused').first().getAttribute('d')).toMatch(/^M/);
  await textOf('#limits tbody tr:last-child .fill').toBe('70% left now, whole fleet');
  await textOf('#store .figures div:first-child dt + dd').toMatch(/\d ms$/);
  await textOf('#most-refused li').toBe('127.0.0.1 client 2');
  await textOf('#heaviest li').toContain('127.0.0.1 client');

  await page.locator('#most-refused li button').click();
  await textOf('#balances .left').toBe('0 of 3 left');
  await textOf('#lookup .scope').toBe('Whole fleet');
  await page.getByLabel('Tokens to add to client').fill('1');
  await press('Top up');
  await textOf('#balances .left').toBe('1 of 3 left');
  await press('Reset');
  await press('Cancel');
  expect(await send(2)).toEqual([200, 429]);
  await press('Reset');
  await press('Reset key');
  await textOf('#balances .left').toBe('3 of 3 left');
  expect(await send(4)).toEqual([200, 200, 200, 429]);

  await press('site');
  await textOf('#traffic').toMatch(/^Limit site .* Refused .* 0 since start/);
  await textOf('#most-refused .empty').toBe('Nobody has been refused.');

  expect(new Set(page.requested.map((url) => new URL(url).origin))).toEqual(
    new Set([new URL(node.admin).origin]),
  );
  expect(page.problems).toEqual([]);
});

test('hostile keys stay text, and with 100 limits nothing scrolls sideways on a phone', async () => {
  const idle = Array.from({ length: 99 }, (_, i) => [
    `idle-${'x'.repeat(40)}-${i}`,
    { rate: '1/s', match: { path: `/idle/${i}` }, plans: { pro: 'unlimited' } },
  ]);
  const limits = {
    user: { rate: '1/day', by: 'query:user', fingerprint: false },
    ...Object.fromEntries(idle),
  };
  const consumers = { ci: { keys: [`sha256:${'0'.repeat(64)}`], plan: 'pro' } };
  const { page, send, textOf } = await openDashboard({ limits, consumers }, PHONE);
  const shownAs = {
    '<img src=x onerror=alert(1)>': '<img src=x onerror=alert(1)>',
    'a\u202Egpj\n\u200Bb': 'a\\u{202E}gpj\\u{A}\\u{200B}b',
    ['W'.repeat(400)]: 'W'.repeat(400),
  };
  for (const user of Object.keys(shownAs)) await send(2, {}, `/?user=${encodeURIComponent(user)}`);
  await expect
    .poll(async () => (await page.locator('#most-refused .key').allTextContents()).sort())
    .toEqual(Object.values(shownAs).sort());

  for (const shown of Object.values(shownAs)) {
    await page.locator('#most-refused button', { hasText: shown }).click();
    await textOf('#balances .key').toBe(shown);
    await textOf('#balances .left').toBe('0 of 1 left');
    expect(await page.locator('#panels img').count()).toBe(0);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    expect(width).toBe(PHONE.viewport.width);
  }

  expect(await page.locator('#limits tbody tr').count()).toBe(100);
  await page.getByLabel('Filter limits').fill('query:');
  await textOf('#limits tbody button').toBe('user');
  expect(page.problems).toEqual([]);
});

test('it asks for the token, turns down a wrong one, and keeps the right one for the tab', async () => {
  const token = 'correct-horse-battery-stäple-✓';
  const { page, press, textOf } = await openDashboard({ admin: { listen: '127.0.0.1:0', token } });
  const enter = async (text) => {
    await page.getByLabel('Admin token').fill(text);
    await page.keyboard.press('Enter');
  };
  await enter('wrong');
  await textOf('#token-prompt .problem').toBe('The node did not accept that token.');
  expect(await page.locator('#panels').isVisible()).toBe(false);
  await enter(token);
  await textOf('#limits tbody button').toBe('client');
  await page.reload();
  await textOf('#store-title, #lookup .scope').toBe('Memory store This node');
  await press('Forget token');
  await textOf('#connection').toBe('Locked');
  expect(page.requested.join()).not.toContain('horse');
  expect(page.problems.filter((problem) => !problem.includes('401'))).toEqual([]);
});

test('focus and typed text outlast a change of ranking and a reload of the policy', async () => {
  const { node, page, send, textOf } = await openDashboard();
  await send(5, from('192.0.2.1'));
  await send(4, from('192.0.2.2'));
  await page.getByLabel('Key', { exact: true }).fill('192.0.');
  await page.locator('#most-refused button', { hasText: '192.0.2.2' }).focus();

  await send(2, from('192.0.2.2'));
  await textOf('#most-refused .key').toBe('192.0.2.2 192.0.2.1');
  const limits = { ...THREE_A_DAY, added: { rate: '5/s' } };
  await node.reload({ limits });
  await textOf('#limits tbody button').toBe('client added');
  expect(await page.getByLabel('Key', { exact: true }).inputValue()).toBe('192.0.');
  await page.keyboard.press('Enter');
  await textOf('#balances .key').toBe('192.0.2.2');
  expect(page.problems).toEqual([]);
});

test('it says when Redis is away, and when the node is', async () => {
  const redis = await forThisTest(startRedis());
  const { node, page, send, press, textOf } = await openDashboard({ store: redis.url });
  await textOf('#store .state, #lookup .scope').toBe('Healthy Whole fleet');
  await redis.kill();
  await send(1);
  await textOf('#store .state, #lookup .scope').toBe('Degraded This node');
  await textOf('#banner').toContain('Redis is not answering');
  await page.getByLabel('Key', { exact: true }).fill('127.0.0.1');
  await press('Look up');
  await textOf('#lookup-outcome').toContain('Redis is away');
  expect(await page.locator('#balances button').count()).toBe(0);

  await node.stop();
  await textOf('#connection').toBe('Disconnected');
  await textOf('#banner').toMatch(/The figures are from \d\d:\d\d:\d\d/);
  expect(page.problems.filter((problem) => !problem.includes('net::ERR_'))).toEqual([]);
});

test('the bundle has the licences of what is in it', async () => {
  const node = await startNode();
  const { text } = await call(node.admin, '/main.js');
  for (const name of ['preact', 'uplot']) expect(text).toContain(`/*! ${name}\n\nThe MIT License`);
});

test('a restart, a falling total or a break leaves a gap in the rates, never a spike', () => {
  const history = new History();
  const add = (seconds, allowed, startedAt = 0) =>
    history.add({
      now: seconds * 1000,
      node: { name: 'a', startedAt },
      requests: { allowed },
      limits: [],
    });
  add(1, 100);
  add(3, 120);
  add(4, 50);
  add(5, 900, 1);
  history.markBreak();
  add(6, 5000, 1);
  add(7, 5040, 1);
  const allowed = outcomeCounter('allowed');
  expect(history.rates(allowed)).toEqual([null, 10, null, null, null, 40]);
  expect(history.recent(allowed)).toBe(20);
  add(306, 5040, 1);
  expect(history.times()).toEqual([6, 7, 306]);
});

test.each([
  ['=a b |c', '=a b\\u{20}|c'],
  ['=müller|東京', '=müller|東京'],
  [' a  b ', '\\u{20}a \\u{20}b\\u{20}'],
  ['a\u00A0\u3164\u{E0041}', 'a\\u{A0}\\u{3164}\\u{E0041}'],
  ['a\\b\\u{41}', 'a\\b\\u{5C}u{41}'],
])('the key %j is shown in a form that can be typed back', (key, shown) => {
  expect(escapeKey(key)).toBe(shown);
  expect(unescapeKey(shown)).toBe(key);
});
