import { createLimiter, memoryStore } from '../../src/index.ts';
import { virtualTime } from '../support/limits.js';

/** A limiter in memory, in virtual time, and a way to fill its table with keys. */
export function cappedLimiter(options, maxKeys) {
  const time = virtualTime();
  const store = memoryStore({ maxKeys });
  const limiter = createLimiter({ ...options, store, clock: time.clock });
  const flood = (count, prefix, cost = 1) =>
    Array.from({ length: count }, (_, i) => limiter.consume(`${prefix}${i}`, { cost }));
  return { time, store, limiter, flood };
}
