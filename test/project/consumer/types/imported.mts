import 'weirgate/nest';
import 'weirgate/web';
import express from 'express';
import fastify from 'fastify';
import { Hono } from 'hono';
import type { Decision } from 'weirgate';
import { createFetch } from 'weirgate/client';
import * as forExpress from 'weirgate/express';
import * as forFastify from 'weirgate/fastify';
import * as forHono from 'weirgate/hono';
import { createMetrics } from 'weirgate/metrics';
import { loadPolicy } from 'weirgate/policy';
import { decision, store } from './required.cjs';

export const same: Decision = decision;
createFetch({ rate: '1/s', store });
express().use(forExpress.rateLimit({ policy: await loadPolicy('policy.yaml') }));
fastify().addHook('onRequest', forFastify.rateLimit({ rate: '1/s', metrics: createMetrics() }));
new Hono()
  .use(forHono.rateLimit({ rate: '1/s', key: (c) => c.req.path }))
  .get('/', (c) => c.json(c.get('rateLimit')?.remaining));
