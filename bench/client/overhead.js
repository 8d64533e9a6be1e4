// Usage: overhead.js URL. Short runs take turns, so that a slow moment falls on both alike. Their
// order and length are drawn at random, or V8's collections would keep step with them.
import { createFetch } from 'weirgate/client';
import { median } from '../lib/report.js';

const [WARM_UP, PAIRS] = [200, 1500];
const fetches = { plain: fetch, weirgate: createFetch() };
const times = { plain: [], weirgate: [] };
for (let pair = -WARM_UP; pair < PAIRS; pair++) {
  const calls = 10 + Math.floor(Math.random() * 20);
  for (const name of Math.random() < 0.5 ? ['plain', 'weirgate'] : ['weirgate', 'plain']) {
    const began = performance.now();
    for (let i = 0; i < calls; i++) await (await fetches[name](process.argv[2])).text();
    if (pair >= 0) times[name].push(((performance.now() - began) * 1000) / calls);
  }
}
console.log(JSON.stringify({ plain: median(times.plain), weirgate: median(times.weirgate) }));
