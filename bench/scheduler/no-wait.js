// Prints what `wait` and `consume` cost when there is room, in nanoseconds.
import { createLimiter } from '../../dist/index.js';

const CALLS = 300_000;
const figures = {};
for (const verb of ['wait', 'consume', 'wait', 'consume']) {
  const limiter = createLimiter({ rate: '100000000/s' });
  const began = performance.now();
  for (let i = 0; i < CALLS; i++) await limiter[verb]('key');
  figures[verb] = ((performance.now() - began) * 1e6) / CALLS;
}
console.log(JSON.stringify(figures));
