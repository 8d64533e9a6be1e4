// Usage: overhead.js URL. Short runs take turns, so that a slow moment falls on both alike.
import { createFetch } from '../../dist/client.js';

const [WARM_UP, TURNS, CALLS] = [50, 400, 50];
const fetches = { plain: fetch, weirgate: createFetch() };
const times = { plain: [], weirgate: [] };
for (let turn = -WARM_UP; turn < TURNS; turn++) {
  for (const name of turn % 2 ? ['plain', 'weirgate'] : ['weirgate', 'plain']) {
    const began = performance.now();
    for (let i = 0; i < CALLS; i++) await (await fetches[name](process.argv[2])).text();
    if (turn >= 0) times[name].push(((performance.now() - began) * 1000) / CALLS);
  }
}
const median = (values) => values.sort((a, b) => a - b)[TURNS / 2];
console.log(JSON.stringify({ plain: median(times.plain), weirgate: median(times.weirgate) }));
