// Usage: node caller.js REDIS URL COUNT. Makes that many calls at once when its input ends.
import { text } from 'node:stream/consumers';
import { createFetch } from '../../dist/client.js';
import { redisStore } from '../../dist/redis.js';

const [redis, url, count] = process.argv.slice(2);
const store = redisStore({ url: redis, timeout: '20s' });
let refusals = 0;
const paced = createFetch({ rate: '50/s', store, onRetry: () => refusals++ });
await store.ready();
console.log('ready');
await text(process.stdin);
const responses = await Promise.all(Array.from({ length: Number(count) }, () => paced(url)));
console.log(JSON.stringify({ refusals, succeeded: responses.filter(({ ok }) => ok).length }));
await store.close();
