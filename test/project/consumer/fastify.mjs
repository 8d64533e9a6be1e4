import Fastify from 'fastify';
import { rateLimit } from 'weirgate/fastify';

const app = Fastify();
await app.register(rateLimit, { rate: '1/h' });
app.setErrorHandler((error, _, reply) => reply.send(error.code));
app.get('/', () => 'ok');
app.get('/search', { config: { rateLimit: { rate: '2/h' } } }, () => 'ok');
app.get('/health', { config: { rateLimit: false } }, () => 'ok');

const url = await app.listen({ host: '127.0.0.1', port: 0 });
const seen = {};
for (const path of ['/', '/search', '/health']) {
  seen[path] = [];
  for (let i = 0; i < 3; i++) {
    const response = await fetch(url + path);
    seen[path].push(`${response.status} ${await response.text()}`);
  }
}
console.log(JSON.stringify(seen));
await app.close();
