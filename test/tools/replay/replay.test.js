import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { Clients, Registry } from '../../../src/tools/replay/clients.ts';
import { Demands } from '../../../src/tools/replay/demands.ts';
import { openPage } from '../../support/browser.js';
import { consumer } from '../../support/callers.js';
import { ExactModel } from '../../support/exact-model.js';
import { tempFolder } from '../../support/files.js';
import { CLI, run, weirgate } from '../../support/processes.js';
import { seededDraws } from '../../support/random.js';
import { combined, fileOf, iso, jsonFrom, NOON, policyOf } from './logs.js';

const times = (count, line) => Array(count).fill(line);

/** Clients of very different appetites, as [second, address]. */
function crowd() {
  const draw = seededDraws(7);
  return Array.from({ length: 6000 }, (_, i) => [
    i >> 2,
    `198.51.${draw(draw(3) + 1)}.${draw(draw(250) + 1)}`,
  ]);
}

test.each(['token-bucket', 'fixed-window', 'sliding-log', 'sliding-window'])(
  'a %s admits what exact fractions do',
  async (algorithm) => {
    const [requests, models] = [crowd(), new Map()];
    const allowed = requests.filter(([second, address]) => {
      const numbers = {
        algorithm: { name: algorithm },
        count: 2,
        period: 30e6,
        capacity: 2,
        queue: 0,
      };
      models.set(address, models.get(address) ?? new ExactModel(numbers));
      return models.get(address).consume(BigInt(NOON + second * 1000) * 1000n, 1n).allowed;
    }).length;
    const policy = policyOf({ client: { algorithm, rate: '2/30s' } });
    const report = await jsonFrom(
      'replay',
      policy,
      fileOf(requests.map((each) => combined(...each))),
    );
    expect(report).toMatchObject({
      requests: 6000,
      allowed,
      refused: 6000 - allowed,
      skipped: 0,
      clients: models.size,
    });
    expect(report.refused).toBeGreaterThan(50);
  },
);

test('it reports each limit, its clients and the peaks, and needs no store or secret', async () => {
  const policy = policyOf(
    {
      smooth: { rate: '2/s', algorithm: 'leaky-bucket', queue: 5, by: 'global' },
      login: { rate: '1/min', match: { method: 'POST', path: '/login' }, refundOn: '2xx' },
      trial: { rate: '1/h', shadow: true },
      tenant: { rate: '1/s', by: 'header:X-Tenant' },
    },
    { store: `$\{UNSET_REDIS}`, exempt: { path: '/healthz' } },
  );
  const logins = [200, 401, 401].map((status, i) =>
    combined(60 + i, '192.0.2.2', 'POST /LOGIN/', status),
  );
  const log = fileOf([
    ...times(10, combined(0)),
    ...logins,
    ...times(2, combined(90, '192.0.2.3', 'GET /healthz')),
  ]);
  expect(await jsonFrom('replay', policy, log)).toMatchObject({
    ...{ requests: 15, allowed: 10, delayed: 5, refused: 5, longestDelayMs: 2500, clientsHit: 2 },
    peakBefore: { second: { requests: 10, at: iso(0) } },
    peakAfter: { second: { requests: 2 }, minute: { requests: 6 } },
    limits: {
      smooth: { requests: 13, refused: 4 },
      login: { hardestHit: [{ key: '192.0.2.2', requests: 3, refused: 1 }] },
      trial: { shadow: true, refused: 11 },
      tenant: { replayed: false, reason: 'the log has no header:x-tenant' },
    },
    notes: [expect.stringMatching(/^smooth: the timestamps, in steps of 1 s, are too coarse/)],
  });
  const piped = await run('sh', [
    '-c',
    `gzip < "${log}" | "${process.execPath}" "${CLI}" replay "${policy}"`,
  ]);
  expect(piped.stdout).toMatch(/All requests +15 +10 +5 +5 +33.3% +2 of 3/);
  expect(piped.stdout).toContain('tenant was not replayed');
});

test('columns give consumers, their plans, settled costs and durations', async () => {
  const policy = policyOf(
    {
      tokens: {
        rate: '100/day',
        by: 'tenant',
        cost: 10,
        settle: 'header:x-cost',
        plans: { pro: { burst: 1000 } },
      },
      calls: { rate: '10/day', by: 'consumer' },
      busy: { algorithm: 'concurrency', max: 1, by: 'consumer' },
    },
    {
      consumers: {
        ...consumer('a', { tenant: 'free' }),
        ...consumer('b', { tenant: 'paid', plan: 'pro' }),
      },
    },
  );
  const rows = ['a', 'b'].flatMap((who) => [0, 1.5, 3].map((at) => `${iso(at)},${who},95,2000`));
  const flags = ['--key', 'who', '--cost', 'used', '--field', 'ms=took'];
  const { limits, refused } = await jsonFrom(
    'replay',
    policy,
    fileOf(['time,who,used,took', ...rows]),
    ...flags,
  );
  expect([refused, limits.busy.refused, limits.calls.refused]).toEqual([3, 2, 0]);
  expect(limits.tokens.hardestHit).toMatchObject([{ key: '=free', refused: 1 }]);
});

test('a comparison shows who gains and who loses', async () => {
  const bursty = times(8, combined(0, '192.0.2.1', 'GET /', 200));
  const steady = Array.from({ length: 30 }, (_, i) => combined(i, '192.0.2.2'));
  const policies = [{ rate: '1/s', burst: 5 }, { rate: '10/min' }].map((client) =>
    policyOf({ client }),
  );
  const { compare } = await jsonFrom(
    'replay',
    policies[0],
    fileOf([...bursty, ...steady]),
    '--compare',
    policies[1],
  );
  expect(compare.gain.most).toMatchObject([
    { key: '192.0.2.1', first: { refused: 3 }, other: { refused: 0 } },
  ]);
  expect(compare.lose.most).toMatchObject([
    { key: '192.0.2.2', first: { refused: 0 }, other: { refused: 16 } },
  ]);
});

test('a comparison names a client in one way, and says when its proxy hides it', async () => {
  const limits = { client: { rate: '1/h' } };
  const policies = [policyOf(limits, { trustedProxies: 1 }), policyOf(limits)];
  const replay = (line) =>
    jsonFrom('replay', policies[0], fileOf(times(3, line)), '--compare', policies[1]);
  expect(await replay(`${combined(0)} "203.0.113.9"`)).toMatchObject({
    hardestHit: [{ key: '203.0.113.9' }],
    notes: [],
    compare: { gain: { clients: 0 }, lose: { clients: 0 } },
  });
  expect((await replay(combined(0))).notes).toEqual([expect.stringMatching(/no X-Forwarded-For/)]);
});

test('a key leaves the logged address to the limits by ip, where there are consumers', async () => {
  const policy = policyOf({ address: { rate: '1/h' }, own: { rate: '3/h', by: 'consumer' } });
  const rows = ['a', 'a', 'a', 'a', '', ''].map((who, i) => `${iso(0)},192.0.2.${i},${who}`);
  const report = await jsonFrom('replay', policy, fileOf(['time,ip,who', ...rows]), '--key', 'who');
  expect(report).toMatchObject({ requests: 6, refused: 1, limits: { address: { refused: 0 } } });
});

test('log text stays text, in the terminal and in a page that asks for nothing', async () => {
  const name = '<img src=x onerror=alert(1)>\x1b[2J\u202e';
  const log = fileOf([
    ...times(3, JSON.stringify({ time: iso(0), who: name })),
    `</p><script>\x07`,
  ]);
  const html = join(tempFolder(), 'report.html');
  const args = ['replay', policyOf({ client: { rate: '1/h' } }), log, '--key', 'who'];
  const shown = '<img src=x onerror=alert(1)>\\u001b[2J\\u202e';
  const { stdout } = await weirgate([...args, '--html', html]);
  expect(stdout).toContain(shown);
  expect(stdout + (await weirgate([...args, '--json'])).stdout).not.toMatch(/[^\P{C}\n]/u);

  const page = await openPage({ viewport: { width: 375, height: 700 } });
  await page.goto(pathToFileURL(html).href);
  expect(await page.locator('td').allTextContents()).toContain(shown);
  expect(await page.locator('img, script').count()).toBe(0);
  expect(await page.locator('.grid .chart svg:has(rect.refused)').count()).toBe(5);
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(375);
  expect([page.requested.length, page.problems]).toEqual([1, []]);

  const before = readFileSync(log, 'utf8');
  expect((await weirgate([...args, '--html', log])).code).toBe(1);
  expect(readFileSync(log, 'utf8')).toBe(before);
});

test.each(['90%', '99', '100'])(
  'a suggestion for %s keeps its promise, with the least burst',
  async (share) => {
    const log = fileOf(crowd().map((each) => combined(...each)));
    const { clients, clientsHit, rate, burst, tradeOff } = await jsonFrom(
      'suggest',
      log,
      '--untouched',
      share,
    );
    const most = Math.floor((clients * (100 - Number.parseFloat(share))) / 100);
    expect(clientsHit).toBeLessThanOrEqual(most);
    const printed = fileOf((await weirgate(['suggest', log, '--untouched', share])).stdout);
    expect((await weirgate(['check', printed])).code).toBe(0);
    const slowest = tradeOff[0];
    const tighter = policyOf({
      a: { rate, burst: burst - 1, shadow: true },
      b: { rate: slowest.rate, burst: slowest.burst },
    });
    const { compare, ...report } = await jsonFrom('replay', printed, log, '--compare', tighter);
    expect(report.clientsHit).toBe(clientsHit);
    expect(compare.limits.a.clientsHit).toBeGreaterThan(most);
    expect(compare.limits.b.clientsHit).toBe(slowest.clientsHit);
  },
);

test('clients that memory has no room for get the same bursts', () => {
  const draw = seededDraws(3);
  const [held, spilled] = [new Demands(), new Demands(5)];
  for (let i = 0; i < 40_000; i++) {
    const request = [`client ${draw(2) ? draw(8) : draw(3000)}`, NOON + i * 40, 1 + draw(3)];
    for (const demands of [held, spilled]) demands.add(...request);
  }
  expect([spilled.held.size, spilled.overflow.size > 0]).toEqual([5, true]);
  expect(spilled.finish()).toEqual(held.finish());
});

test('suggest takes no log without clients for one client, unless it is told to', async () => {
  const log = fileOf(['time', iso(0), iso(1)]);
  expect(await weirgate(['suggest', log])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no address.*--key.*--by global/),
  });
  expect(await jsonFrom('suggest', log, '--by', 'global')).toMatchObject({ clients: 1 });
});

test('of a million clients, only the recent and the hit are kept', () => {
  const registry = new Registry();
  const clients = new Clients(registry);
  clients.note('hit', true, false);
  for (let i = 0; i < 1e6; i++) clients.note(`client ${i % 900_000}`, false, false);
  clients.note('hit', true, false);
  expect(registry.recent.size + registry.earlier.size).toBeLessThanOrEqual(400_000);
  expect(clients.count / 900_001).toBeCloseTo(1, 2);
  expect(clients.list()).toEqual([{ key: 'hit', requests: 2, refused: 2, delayed: 0 }]);
});
