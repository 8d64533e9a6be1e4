// What billing days, overage and thresholds cost a gateway with 100,000 tenants.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../test/support/redis-servers.js';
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

const [TURNS, TURN_S] = [24, 1];
/** Usage is saved every 2 s. */
const UNTIL_SAVED_MS = 2500;

function cpuMicrosecondsOf({ pid }) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ');
  return (Number(fields[13]) + Number(fields[14])) * 10_000;
}

/** It goes by CPU time, since each gateway saves its usage while the other has its turn. */
async function microsecondsEach(gateways) {
  // A tenant's first requests read its record and store its events, so every one is called first.
  for (const { url } of gateways)
    for (
      let seconds = 12;
      (await load(`${url}${TENANTS}-in-turn`, seconds, true, KEYS)) * seconds < 1.1 * TENANTS;
    )
      seconds *= 2;
  for (const { url } of gateways) await load(`${url}${TENANTS}-in-turn`, 10, true, KEYS);
  await sleep(UNTIL_SAVED_MS);
  const [before, served] = [gateways.map(cpuMicrosecondsOf), gateways.map(() => 0)];
  for (let turn = 0; turn < TURNS; turn++)
    for (const i of turn % 2 ? [0, 1] : [1, 0])
      served[i] +=
        TURN_S *
        (await load(`${gateways[i].url}${TENANTS}`, TURN_S, true, KEYS, ...ORDINARY_HEADERS));
  await sleep(UNTIL_SAVED_MS);
  return gateways.map((gateway, i) => (cpuMicrosecondsOf(gateway) - before[i]) / served[i]);
}

/** CASE=Redis chooses among the cases. */
export async function comparePlans(upstream, postgres) {
  const rows = [];
  const cases = [
    ['In memory', Number.POSITIVE_INFINITY],
    ['On Redis', Number.POSITIVE_INFINITY],
    ['In memory, a tenth in overage', 10],
    ['On Redis, a tenth in overage', 10],
  ].filter(([name]) => new RegExp(process.env.CASE ?? '').test(name));
  for (const [name, every] of cases) {
    const redis =
      name.startsWith('On Redis') &&
      (await startRedis([], { launcher: ['taskset', '-c', OTHERS] }));
    const placeFor = async (prefix) =>
      redis && {
        store: { url: redis.url, prefix, timeout: '5s' },
        database: await postgres.newDatabase(),
      };
    const plain = await start(upstream, { limits: { quota: PLAIN }, ...(await placeFor('plain')) });
    const sold = await start(upstream, { limits: { quota: SOLD }, ...(await placeFor('sold')) });
    await fill(plain, TENANTS, 1);
    await fill(sold, TENANTS, 1, tenantsWith(every));
    const [base, other] = await microsecondsEach([plain, sold]);
    rows.push([name, base, other, other / base, mebibytesOf(plain), mebibytesOf(sold)]);
    await Promise.all([plain.stop(), sold.stop()]);
    if (redis) await redis.stop();
  }
  table(
    '100,000 tenants, µs of CPU for each request',
    ['', 'Plain', 'With plans', 'Ratio', 'Plain, MiB', 'With plans, MiB'],
    rows,
  );
  for (const [name, , , ratio] of rows)
    if (!name.includes('overage')) target(`${name}: with plans, × without`, ratio, { atMost: 1.1 });
}
