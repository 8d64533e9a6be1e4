import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../test/support/redis-servers.js';
import { benchFile, measure } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { AT_ONCE, contestants, PER_SECOND } from './contestants.js';
import { startVendor } from './vendor.js';

const NAMES = Object.keys(contestants);
const ANSWERS_MS = [10, 400, 1000];
const RUN_MS = 6000;
const BACKLOG = { jobs: 1000, answerMs: 400, settleMs: 3000, patienceMs: 8000 };

let trials = 0;

/** Gives `act` a new vendor and workers, under limits that no other trial has used. */
async function trial(contestant, redis, answerMs, size, act) {
  const vendor = await startVendor(answerMs);
  const args = [contestant, redis.address, `trial${++trials}`, vendor.url];
  const workers = Array.from({ length: size }, () => fork(benchFile('scheduler/worker.js'), args));
  try {
    const signal = AbortSignal.timeout(20_000);
    await Promise.all(workers.map((worker) => once(worker, 'message', { signal })));
    return await act(vendor, workers);
  } finally {
    await Promise.all(workers.map((worker) => worker.kill() && once(worker, 'exit')));
    vendor.stop();
  }
}

/** The most calls that can begin within a run: a full bucket and its refill, or full slots throughout. */
const allowed = (answerMs) =>
  Math.min(PER_SECOND * (1 + RUN_MS / 1000), AT_ONCE * Math.ceil(RUN_MS / answerMs));

const throughput = (answerMs) => async (vendor, workers) => {
  for (const worker of workers) worker.send({ path: '/job', count: allowed(answerMs) });
  await once(vendor, '/job');
  await sleep(RUN_MS);
  const calls = vendor.arrivals.filter((at) => at < vendor.arrivals[0] + RUN_MS).length;
  return { calls, percent: (100 * calls) / allowed(answerMs), excess: vendor.excess };
};

async function behindBacklog(vendor, [busy, late]) {
  busy.send({ path: '/job', count: BACKLOG.jobs });
  await once(vendor, '/job');
  await sleep(BACKLOG.settleMs);
  const began = performance.now();
  late.send({ path: '/late', count: 1 });
  const signal = AbortSignal.timeout(BACKLOG.patienceMs);
  await once(vendor, '/late', { signal }).catch(() => {});
  return { waitMs: performance.now() - began };
}

export async function run() {
  const redis = await startRedis();
  try {
    for (const answerMs of ANSWERS_MS) await reportThroughput(redis, answerMs);
    await reportBacklog(redis);
  } finally {
    await redis.stop();
  }
  const { cost } = await interleave(['cost'], () => measure('scheduler/no-wait.js'));
  table('An awaited call that has room, in memory, ns', Object.keys(cost), [Object.values(cost)]);
}

async function reportThroughput(redis, answerMs) {
  const results = await interleave(NAMES, (name) =>
    trial(name, redis, answerMs, 3, throughput(answerMs)),
  );
  table(
    `Three processes share ${PER_SECOND}/s and ${AT_ONCE} at once, with answers of ${answerMs} ms`,
    ['', `Calls in ${RUN_MS / 1000} s`, '% of those allowed', 'Beyond the limits'],
    NAMES.map((name) => [name, ...Object.values(results[name])]),
  );
  for (const name of ['run', 'createFetch']) {
    target(`${name}, % of those allowed`, results[name].percent, { atLeast: 90 });
    target(`${name}, beyond the limits`, results[name].excess, { atMost: 0 });
  }
}

async function reportBacklog(redis) {
  const { jobs, answerMs, patienceMs } = BACKLOG;
  const results = await interleave(NAMES, (name) => trial(name, redis, answerMs, 2, behindBacklog));
  table(
    `A second process's job, behind ${jobs} jobs of ${answerMs} ms`,
    ['', `Starts after, ms (given up at ${patienceMs})`],
    NAMES.map((name) => [name, results[name].waitMs]),
  );
  for (const name of ['run', 'createFetch'])
    target(`${name}, ms`, results[name].waitMs, { atMost: 2 * answerMs });
}
