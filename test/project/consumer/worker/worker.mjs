import { Hono } from 'hono';
import { createFetch } from 'weirgate/client';
import { rateLimit } from 'weirgate/hono';
import { withRateLimit } from 'weirgate/web';

const hello = () => new Response('hello');
const options = { rate: '1/h', address: () => '203.0.113.9' };
const limited = withRateLimit(options, hello);
const statuses = [429, 200];
const retrying = createFetch({
  baseDelay: '5ms',
  fetch: async () => new Response(null, { status: statuses.shift() }),
});

export default new Hono()
  .get('/web', (c) => limited(c.req.raw))
  .get('/hono', rateLimit(options), hello)
  .get('/client', (c) => retrying(c.req.url));
