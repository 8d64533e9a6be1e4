// Usage: overhead.js URL. Calls take turns at random, so that a slow moment falls on both alike.
import { createFetch } from '../../dist/client.js';
import { median } from '../lib/report.js';

const [WARM_UP, BLOCKS, PAIRS] = [10, 60, 500];
const fetches = { plain: fetch, weirgate: createFetch() };

/** The mean time of a call of each kind, in microseconds. */
async function block() {
  const means = { plain: 0, weirgate: 0 };
  for (let i = 0; i < PAIRS; i++) {
    for (const name of Math.random() < 0.5 ? ['plain', 'weirgate'] : ['weirgate', 'plain']) {
      const began = performance.now();
      await (await fetches[name](process.argv[2])).text();
      means[name] += ((performance.now() - began) * 1000) / PAIRS;
    }
  }
  return means;
}

const blocks = [];
for (let i = 0; i < WARM_UP + BLOCKS; i++) blocks.push(await block());
const medianOf = (name) => median(blocks.slice(WARM_UP).map((means) => means[name]));
console.log(JSON.stringify({ plain: medianOf('plain'), weirgate: medianOf('weirgate') }));
