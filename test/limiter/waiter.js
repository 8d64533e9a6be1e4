// Usage: node waiter.js REDIS. Waits for the one slot of `jobs`, and never lets go.
import { createLimiter } from '../../dist/index.js';
import { redisStore } from '../../dist/redis.js';

const store = redisStore({ url: process.argv[2], timeout: '20s' });
await createLimiter({ name: 'jobs', algorithm: 'concurrency', max: 1, store }).wait('secret');
process.stdin.resume();
