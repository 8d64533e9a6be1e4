// Prints the longest that a memory store holds the event loop as it fills to a million keys,
// evicts under a flood of as many more, and sweeps them all away. Garbage collection is included.
import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createLimiter, memoryStore } from 'weirgate';
import { addressOf } from '../lib/keys.js';

const KEYS = 1_000_000;
const store = memoryStore();
let now = Date.now();
const limiter = createLimiter({ rate: '100/h', store, clock: () => now });

function longestCall(first) {
  let longest = 0;
  for (let n = first; n < first + KEYS; n++) {
    const key = addressOf(n);
    const start = performance.now();
    const { remaining } = limiter.consume(key);
    longest = Math.max(longest, performance.now() - start);
    assert.equal(remaining, 99);
  }
  assert.equal(store.size, KEYS);
  return longest;
}

async function longestTurnUntilEmpty() {
  let longest = 0;
  while (store.size > 0) {
    const start = performance.now();
    await nextTurn();
    longest = Math.max(longest, performance.now() - start);
  }
  return longest;
}

const fillMs = longestCall(0);
const evictMs = longestCall(KEYS);
now += 3_600_000;
console.log(JSON.stringify({ fillMs, evictMs, sweepMs: await longestTurnUntilEmpty() }));
