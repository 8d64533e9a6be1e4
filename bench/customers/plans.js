// What billing days, overage and thresholds cost a gateway with 100,000 tenants.
import { startRedis } from '../../test/support/redis-servers.js';
import { paired } from '../lib/paired.js';
import { benchFile, OTHERS } from '../lib/processes.js';
import { table, target } from '../lib/report.js';
import { load, ORDINARY_HEADERS } from '../lib/wrk.js';
import { fill, mebibytesOf, start } from './node.js';

const TENANTS = 100_000;
const KEYS = { script: benchFile('customers/keys.lua') };
const PLAIN = {
  rate: '1000000/month',
  algorithm: 'fixed-window',
  by: 'tenant',
  timezone: 'Europe/Berlin',
};
const SOLD = {
  ...PLAIN,
  overage: 'unlimited',
  notifyAt: ['80%', '100%'],
  plans: { spent: { rate: '1/month' } },
};

/** Every tenant has an anchor of its own, and one in `every` is beyond its count. */
const tenantsWith = (every) => (i) => ({
  billingAnchor: Date.UTC(2026, 0, 1) + i * 313_007,
  plan: i % every === 0 ? 'spent' : undefined,
});

export async function comparePlans(upstream, postgres) {
  const rows = [];
  const cases = [
    ['In memory', 10],
    ['On Redis', 10],
    ['In memory, all in overage', 1],
  ].filter(([name]) => name.includes(process.env.CASE ?? ''));
  for (const [name, every] of cases) {
    const redis =
      name === 'On Redis' && (await startRedis([], { launcher: ['taskset', '-c', OTHERS] }));
    const placeFor = async (prefix) =>
      redis && {
        store: { url: redis.url, prefix, timeout: '5s' },
        database: await postgres.newDatabase(),
      };
    const plain = await start(upstream, { limits: { quota: PLAIN }, ...(await placeFor('plain')) });
    const sold = await start(upstream, { limits: { quota: SOLD }, ...(await placeFor('sold')) });
    await fill(plain, TENANTS, 1);
    await fill(sold, TENANTS, 1, tenantsWith(every));
    // A tenant's first request of a period works out its dates, and its first events are stored once.
    for (const { url } of [plain, sold]) await load(`${url}${TENANTS}`, 20, true, KEYS);
    const { base, other, ratio } = await paired(
      `${plain.url}${TENANTS}`,
      `${sold.url}${TENANTS}`,
      true,
      KEYS,
      ...ORDINARY_HEADERS,
    );
    rows.push([name, base, other, ratio, mebibytesOf(plain), mebibytesOf(sold)]);
    await Promise.all([plain.stop(), sold.stop()]);
    if (redis) await redis.stop();
  }
  table(
    '100,000 tenants, proxied a second',
    ['', 'Plain', 'With plans', 'Ratio', 'Plain, MiB', 'With plans, MiB'],
    rows,
  );
  for (const [name, , , ratio] of rows)
    if (!name.includes('overage'))
      target(`${name}: with plans, × without`, ratio, { atLeast: 0.9 });
}
