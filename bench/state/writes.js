// Usage: node writes.js keys|log FOLDER
// Charges a million keys, or one sliding log of 100,000 entries, until the folder has been
// rewritten. Prints the longest that writing held the event loop, and the longest collection.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { defineLimit } from '../../dist/algorithms/define-limit.js';
import { readLimitOptions } from '../../dist/algorithms/limit-options.js';
import { DiskStore } from '../../dist/stores/disk/disk-store.js';
import { addressOf } from '../lib/keys.js';
import { longestCollection, longestOwn } from '../lib/pauses.js';

const SHAPES = {
  keys: { keys: 1_000_000, charges: 2_500_000, options: { rate: '1/h', burst: 1e7 } },
  log: { keys: 1, charges: 100_000, options: { rate: '1000000/day', algorithm: 'sliding-log' } },
};
const CHARGES_IN_A_TURN = 250;
const NOTABLE_MS = 0.5;

const [shape, folder] = process.argv.slice(2);
const { keys, charges, options } = SHAPES[shape];
const limit = defineLimit('client', readLimitOptions(options));
const store = new DiskStore(folder, undefined, { opened() {}, failed: assert.fail });
// Each charge is an entry of its own in a log.
let now = Date.now() * 1000 - charges;
store.useClock(() => now);
store.declare([limit]);
await store.ready();

// Whatever runs between two of these turns is the store's writing.
const gaps = [];
async function turn() {
  const start = performance.now();
  await nextTurn();
  const end = performance.now();
  if (end - start > NOTABLE_MS) gaps.push({ start, end });
}

for (let n = 0; n < charges; n++, now++) {
  assert(store.consume([{ limit, key: addressOf(n % keys), cost: 1 }]).allowed);
  if (n % CHARGES_IN_A_TURN === 0) await turn();
}
for (const until = performance.now() + 2000; performance.now() < until; ) await turn();
await store.close();
await sleep(100);

console.log(JSON.stringify({ keys, holdMs: longestOwn(gaps), collectMs: longestCollection() }));
