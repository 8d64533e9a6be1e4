// Usage: library.js DIST REDIS_URL RATE. Makes one decision each time its parent asks.
const [dist, url, rate] = process.argv.slice(2);
const { createLimiter } = await import(`${dist}/index.js`);
const { redisStore } = await import(`${dist}/redis.js`);

const limiter = createLimiter({ name: 'library', rate, store: redisStore({ url, timeout: '5s' }) });
let decisions = 0;

process.on('message', async (message) => {
  if (message !== 'decide') return;
  const { allowed, degraded } = await limiter.consume(`caller ${decisions++ % 10}`);
  process.send(allowed && !degraded);
});
process.send('ready');
