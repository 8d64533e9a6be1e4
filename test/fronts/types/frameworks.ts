// Compiled, and never run: what a TypeScript user of each framework would write.
import { createServer } from 'node:http';
import { UseGuards } from '@nestjs/common';
import { createClient, createCluster } from '@redis/client';
import express, { type Request, type Response } from 'express';
import Fastify, { type FastifyRequest } from 'fastify';
import { Hono } from 'hono';
import { createLimiter, memoryStore } from 'weirgate';
import { rateLimit as forExpress } from 'weirgate/express';
import { rateLimit as forFastify } from 'weirgate/fastify';
import { rateLimit as forHono } from 'weirgate/hono';
import { rateLimit as forNest, RateLimit, SkipRateLimit } from 'weirgate/nest';
import { loadPolicy } from 'weirgate/policy';
import { redisStore } from 'weirgate/redis';
import { withRateLimit } from 'weirgate/web';

const rate = '5/min';
const plans = { pro: { rate: '50/min' }, staff: 'unlimited' } as const;
const policy = await loadPolicy('policy.yaml');

express()
  .use(forExpress({ rate }), forExpress({ policy }))
  .get('/:id', forExpress({ rate, key: (request: Request) => request.params.id }))
  .get('/', (request, response) => response.json(request.rateLimit?.remaining))
  .use(
    forExpress({
      rate,
      plans,
      key: ['ip', async (request: Request) => request.get('x-user'), (request) => request.ip],
      plan: async (request) => request.get('x-plan'),
      onRefusal: (_, response: Response, { retryAfterMs }) =>
        response.render('slow', { retryAfterMs }),
    }),
  );
express().use(
  forExpress({
    rate,
    key: (request) => request.ip,
    onRefusal: (_, response) => response.status(429).end(),
  }),
);

type Login = { Body: { user: string } };
const byUser = forFastify({ rate, key: (request: FastifyRequest<Login>) => request.body.user });
Fastify()
  .addHook('onRequest', forFastify({ rate, key: (request) => request.ip }))
  .post<Login>('/login', { preHandler: byUser }, (request) => request.rateLimit?.remaining);
byUser.limiter.block(['alice', 7, 7n], '1h');

new Hono()
  .use(
    forHono({
      rate,
      key: (context) => context.req.header('x-user'),
      onRefusal: (context) => context.text('no'),
    }),
  )
  .get('/', (context) => context.json(context.get('rateLimit')?.remaining));

const route = withRateLimit(
  { rate, key: (request) => request.headers.get('x-user') },
  (request, { id }: { id: string }) =>
    new globalThis.Response(`${id} ${request.rateLimit?.remaining}`),
);
route(new globalThis.Request('http://a.test'), { id: '7' });

UseGuards(forNest({ rate, key: (request: { user: { id: number } }) => request.user.id }));

// Away from `app.use`, nothing but the entry point says which framework it is.
const apart = forExpress({
  rate,
  key: (request) => request.body.user,
  onRefusal: (_, response) => response.status(429).json({}),
});
express().post('/', apart);
const plain = forExpress({ rate });
createServer((request, response) => plain(request, response, () => {}));
express().use(forExpress({ rate, key: (request: Request & { team?: string }) => request.team }));

const app = Fastify();
await app.register(forFastify, {
  rate,
  hook: 'preHandler',
  key: (request) => request.body.user,
  onRefusal: (_, reply) => reply.status(429).send(),
});
await app.register(forFastify, { global: false });
app.get('/', { config: { rateLimit: false } }, () => app.rateLimit.limiter.reset('alice'));
app.post('/', { config: { rateLimit: { rate, key: (request) => request.body.user } } }, () => '');
// @ts-expect-error A route has options, or `false`.
app.get('/', { config: { rateLimit: true } }, () => '');
// @ts-expect-error That is the other plugin's option.
app.register(forFastify, { rate, timeWindow: 1000 });

forNest({
  rate,
  key: (request) => request.user?.id ?? request.body?.name,
  onRefusal: (_, response) => response.status(429).send('no'),
  skipContext: (context) => context.getType() === 'ws',
});
RateLimit({ rate, key: (request) => request.params.id });
RateLimit({ key: (request: Request) => request.get('x-user') });
SkipRateLimit(false);

const url = process.env.REDIS_URL;
const either = createLimiter({ name: 'api', rate, store: url ? redisStore(url) : memoryStore() });
(await either.consume('alice')).allowed;
// @ts-expect-error It may be a promise.
either.consume('alice').allowed;
createLimiter({ limits: { api: { rate } }, store: url ? redisStore(url) : memoryStore() });
forExpress({ name: 'api', rate, store: url ? redisStore(url) : memoryStore() });
// @ts-expect-error A limit on a shared store needs a name.
createLimiter({ rate, store: redisStore('redis://localhost') });

redisStore(createClient());
redisStore({ client: createCluster({ rootNodes: [] }) });

createLimiter({ rate, plans }).consume('alice', { plan: 'pro' }).allowed;

const stray = { rate, algorithm: 'fixed-window', burst: 5 } as const;
// @ts-expect-error A window has no burst.
createLimiter(stray);
// @ts-expect-error A plan changes only numbers.
createLimiter({ rate, plans: { pro: { algorithm: 'sliding-log' } } });
// @ts-expect-error Concurrency has no rate.
createLimiter({ algorithm: 'concurrency', max: 1, plans: { pro: { rate } } });
// @ts-expect-error A duration needs its unit.
createLimiter({ rate }).block('alice', 900);
// @ts-expect-error A cost is a number.
forHono({ rate, cost: () => 'many' });
// @ts-expect-error An object has no text to be a key.
forHono({ rate, key: () => ({ id: 7 }) });
// @ts-expect-error Nor has what a query's parser may give.
forExpress({ rate, key: (request: Request) => request.query.user });
// @ts-expect-error A policy has its own limits.
forHono({ policy, rate });
// @ts-expect-error A policy must be awaited.
forHono({ policy: loadPolicy('policy.yaml') });
// @ts-expect-error A ban belongs to one limit.
forHono({ limits: { api: { rate } }, ban: '1h' });
