// Prints the longest that a memory store holds the event loop as it fills to a million keys,
// evicts under a flood of as many more, and sweeps them all away; and the longest collection.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { createLimiter, memoryStore } from 'weirgate';
import { addressOf } from '../lib/keys.js';

const KEYS = 1_000_000;
const NOTABLE_MS = 0.05;
const store = memoryStore();
let now = Date.now();
const limiter = createLimiter({ rate: '100/h', store, clock: () => now });

const collections = [];
new PerformanceObserver((list) => collections.push(...list.getEntries())).observe({ type: 'gc' });

function note(pauses, start) {
  const end = performance.now();
  if (end - start > NOTABLE_MS) pauses.push({ start, end });
}

function flood(first) {
  const pauses = [];
  for (let n = first; n < first + KEYS; n++) {
    const key = addressOf(n);
    const start = performance.now();
    const { remaining } = limiter.consume(key);
    note(pauses, start);
    // In a full table, a new key may be charged a little for those that were evicted.
    assert.ok(remaining > 90);
  }
  assert.equal(store.size, KEYS);
  return pauses;
}

async function idleUntilEmpty() {
  const pauses = [];
  while (store.size > 0) {
    const start = performance.now();
    await nextTurn();
    note(pauses, start);
  }
  return pauses;
}

function longestOwn(pauses) {
  const own = ({ start, end }) =>
    collections
      .filter(({ startTime }) => startTime >= start && startTime < end)
      .reduce((left, { duration }) => left - duration, end - start);
  return pauses.reduce((longest, pause) => Math.max(longest, own(pause)), 0);
}

const [filling, evicting] = [flood(0), flood(KEYS)];
await sleep(100);
now += 3_600_000;
const sweeping = await idleUntilEmpty();
await sleep(100);
console.log(
  JSON.stringify({
    fillMs: longestOwn(filling),
    evictMs: longestOwn(evicting),
    sweepMs: longestOwn(sweeping),
    collectMs: Math.max(...collections.map(({ duration }) => duration)),
  }),
);
