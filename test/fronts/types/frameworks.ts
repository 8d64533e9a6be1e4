// Compiled, and never run: what a TypeScript user of each framework would write.
import express, { type Request } from 'express';
import Fastify, { type FastifyRequest } from 'fastify';
import { Hono } from 'hono';
import { rateLimit as forExpress } from 'weirgate/express';
import { rateLimit as forFastify } from 'weirgate/fastify';
import { rateLimit as forHono } from 'weirgate/hono';

const rate = '5/min';

express()
  .use(forExpress({ rate }))
  .get('/:id', forExpress({ rate, key: (request: Request) => request.query.user }));

type Login = { Body: { user: string } };
const byUser = forFastify({ rate, key: (request: FastifyRequest<Login>) => request.body.user });
Fastify()
  .addHook('onRequest', forFastify({ rate, key: (request) => request.ip }))
  .post<Login>('/login', { preHandler: byUser }, () => 'ok');

new Hono().use(forHono({ rate, key: (context) => context.req.header('x-user') }));

// @ts-expect-error A cost is a number.
forHono({ rate, cost: () => 'many' });
