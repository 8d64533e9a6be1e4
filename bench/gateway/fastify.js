// Usage: fastify.js PORT UPSTREAM MAX_AN_HOUR
import proxy from '@fastify/http-proxy';
import rateLimit from '@fastify/rate-limit';
import Fastify from 'fastify';

const [port, upstream, max] = process.argv.slice(2);
const app = Fastify({ logger: false });
await app.register(rateLimit, { max: Number(max), timeWindow: 3_600_000 });
await app.register(proxy, { upstream });
await app.listen({ host: '127.0.0.1', port: Number(port) });
