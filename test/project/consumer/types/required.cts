import 'weirgate/express';
import 'weirgate/fastify';
import { createLimiter } from 'weirgate';
import { redisStore } from 'weirgate/redis';

export const store = redisStore('redis://127.0.0.1');
export const decision = createLimiter({ rate: '1/s' }).consume('a');
