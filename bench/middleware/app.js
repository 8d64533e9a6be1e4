// Usage: app.js PORT FRAMEWORK none|weirgate|usual. Each limiter admits everything, by address.
const [port, framework, limiter] = [Number(process.argv[2]), ...process.argv.slice(3)];
const [LIMIT, HOUR_MS, BODY] = [1e9, 3_600_000, { hello: 'world' }];

const weirgate = async () =>
  (await import(`weirgate/${framework}`)).rateLimit({ rate: `${LIMIT}/h` });

const APPS = {
  async express() {
    const app = (await import('express')).default();
    const { rateLimit } = await import('express-rate-limit');
    if (limiter === 'weirgate') app.use(await weirgate());
    if (limiter === 'usual') app.use(rateLimit({ limit: LIMIT, windowMs: HOUR_MS }));
    app.get('/', (_, response) => response.json(BODY)).listen(port, '127.0.0.1');
  },

  async fastify() {
    const app = (await import('fastify')).default();
    if (limiter === 'weirgate')
      await app.register((await import('weirgate/fastify')).rateLimit, { rate: `${LIMIT}/h` });
    if (limiter === 'usual')
      await app.register(import('@fastify/rate-limit'), { max: LIMIT, timeWindow: HOUR_MS });
    await app.get('/', () => BODY).listen({ port, host: '127.0.0.1' });
  },

  async hono() {
    const app = new (await import('hono')).Hono();
    const { rateLimiter } = await import('hono-rate-limiter');
    const keyGenerator = (context) => context.env.incoming.socket.remoteAddress;
    if (limiter === 'weirgate') app.use(await weirgate());
    if (limiter === 'usual')
      app.use(rateLimiter({ limit: LIMIT, windowMs: HOUR_MS, keyGenerator }));
    app.get('/', (context) => context.json(BODY));
    (await import('@hono/node-server')).serve({ fetch: app.fetch, port, hostname: '127.0.0.1' });
  },
};

await APPS[framework]();
