// Usage: speed.js CONTESTANT KEYS. Prints decisions a second.
import assert from 'node:assert/strict';
import { randomKeys } from '../lib/keys.js';
import { contestants } from './contestants.js';

const [name, keyCount] = process.argv.slice(2);
const BATCH = 500_000;
const batch = randomKeys(Number(keyCount), BATCH);
const decide = contestants[name]();

async function measure(ms) {
  const start = performance.now();
  let decisions = 0;
  while (performance.now() - start < ms) {
    assert.equal(await decide(batch), BATCH);
    decisions += BATCH;
  }
  return (decisions * 1000) / (performance.now() - start);
}

await measure(500);
console.log(JSON.stringify({ perSecond: await measure(1500) }));
process.exit(0);
