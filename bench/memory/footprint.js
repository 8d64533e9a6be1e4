// Usage: footprint.js CONTESTANT KEYS, under --expose-gc. Prints bytes a key, with the key's text.
import assert from 'node:assert/strict';
import { bytesInUse } from '../lib/heap.js';
import { addressOf } from '../lib/keys.js';
import { contestants } from './contestants.js';

const [name, count] = [process.argv[2], Number(process.argv[3])];
const CHUNK = 1000;

const decide = contestants[name]();
const before = await bytesInUse();
for (let first = 0; first < count; first += CHUNK) {
  const keys = Array.from({ length: CHUNK }, (_, i) => addressOf(first + i));
  assert.equal(await decide(keys), CHUNK);
}
const bytesPerKey = ((await bytesInUse()) - before) / count;
assert.equal(await decide([addressOf(0)]), 1);
console.log(JSON.stringify({ bytesPerKey }));
process.exit(0);
