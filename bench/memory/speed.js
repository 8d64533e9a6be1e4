// Usage: speed.js CONTESTANT KEYS [LENGTH]. Decides for as many ms as each message says, and
// answers with its decisions a second.
import assert from 'node:assert/strict';
import { addressOf, randomKeys } from '../lib/keys.js';
import { contestants } from './contestants.js';

const [name, keyCount, length] = process.argv.slice(2);
const BATCH = 1000;
const paddedKeyOf = (n) => addressOf(n).padStart(Number(length), 'tenant/acme/user/');
const drawn = randomKeys(Number(keyCount), 500 * BATCH, length ? paddedKeyOf : addressOf);
const batches = Array.from({ length: 500 }, (_, i) => drawn.slice(i * BATCH, (i + 1) * BATCH));
const decide = contestants[name]();

// A server's keys are new strings, with no hash cached. Making them is not timed.
const anew = (keys) => (keyCount === '1' ? keys : keys.map((key) => Buffer.from(key).toString()));

async function measure(ms) {
  let [elapsed, decisions] = [0, 0];
  for (let i = 0; elapsed < ms; i++) {
    const keys = anew(batches[i % batches.length]);
    const start = performance.now();
    const charged = await decide(keys);
    elapsed += performance.now() - start;
    assert.equal(charged, BATCH);
    decisions += BATCH;
  }
  return (decisions * 1000) / elapsed;
}

process.on('message', async (ms) => process.send(await measure(ms)));
process.send(await measure(500));
