import { writeFileSync } from 'node:fs';
import { Readable } from 'node:stream';
import Fastify from 'fastify';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { RateLimitError, rateLimit } from '../../src/fastify.ts';
import { memoryStore } from '../../src/index.ts';
import { loadPolicy } from '../../src/policy.ts';
import { policyFile } from '../support/files.js';
import { call } from '../support/http.js';

const rate = '1/day';
const ok = async () => 'ok';
const own = (limit) => ({ config: { rateLimit: limit } });

function newApp(options) {
  const app = Fastify(options);
  onTestFinished(() => app.close());
  return app;
}

async function appWith(options, settings) {
  const app = newApp(settings);
  await app.register(rateLimit, options);
  return app;
}

async function statuses(app, ...requests) {
  const found = [];
  for (const request of requests) found.push((await app.inject(request)).statusCode);
  return found.join(' ');
}

test.each([true, false])('routes keep, change or lift the limit (awaited: %s)', async (awaits) => {
  const app = newApp();
  const registered = app.register(rateLimit, { rate, store: memoryStore() });
  if (awaits) await registered;
  app.get('/a', ok).get('/free', own(false), ok);
  app.register(async (child) => child.get('/b', ok).get('/two', own({ rate: '2/day' }), ok));
  expect(await statuses(app, '/a', '/b', '/unknown')).toBe('200 429 429');
  expect(await statuses(app, '/free', '/free')).toBe('200 200');
  expect(await statuses(app, '/two', { method: 'HEAD', url: '/two' }, '/two')).toBe('200 200 429');
  app.rateLimit.limiter.reset('127.0.0.1');
  app.rateLimit.limiterOf('GET /two').reset('127.0.0.1');
  expect(await statuses(app, '/a', '/two')).toBe('200 200');
});

test('a route’s rate is not undone by the general burst or plans, and keeps the key', async () => {
  const app = await appWith({
    rate: '100/min',
    burst: 50,
    plans: { pro: 'unlimited' },
    plan: () => 'pro',
    key: ({ query }) => query.user,
  });
  app.get('/', own({ rate }), ok);
  expect(await statuses(app, '/?user=a', '/?user=a', '/?user=b')).toBe('200 429 200');
});

test('with global: false only routes are limited, and those with one name share', async () => {
  const app = await appWith({ global: false });
  for (const path of ['/a', '/b']) app.get(path, own({ name: 'mail', rate }), ok);
  app.get('/c', own({ limits: { day: { rate } } }), ok).get('/', ok);
  expect(await statuses(app, '/', '/', '/a', '/b', '/c', '/c')).toBe('200 200 200 429 200 429');
});

test.each(['preParsing', 'preValidation', 'preHandler'])(
  'at %s, it follows the route’s own hook',
  async (hook) => {
    const app = await appWith({ rate, hook, key: ({ user }) => user });
    const signIn = async (request) => void Object.assign(request, { user: request.query.user });
    app.get('/', { [hook]: signIn }, ok);
    expect(await statuses(app, '/?user=a', '/?user=a', '/?user=b')).toBe('200 429 200');
  },
);

test('a route reads its key from the body', async () => {
  const app = await appWith({ rate: '9/day' });
  app.post('/', own({ rate, hook: 'preHandler', key: ({ body }) => body.user }), ok);
  const as = (user) => ({ method: 'POST', url: '/', body: { user } });
  expect(await statuses(app, as('a'), as('a'), as('b'))).toBe('200 429 200');
});

test('the refusal reaches the error handler, unless it has a body of its own', async () => {
  const app = await appWith({ rate });
  app.setErrorHandler((error, _, reply) =>
    reply.send({ isOurs: error instanceof RateLimitError, ...error }),
  );
  app.get('/', ok).get('/text', own({ refusal: { body: 'Slow down' } }), ok);
  await statuses(app, '/', '/text');
  const refusal = await app.inject('/');
  expect([refusal.statusCode, refusal.json()]).toMatchObject([
    429,
    {
      isOurs: true,
      statusCode: 429,
      code: 'RATE_LIMIT_EXCEEDED',
      retryAfter: Number(refusal.headers['retry-after']),
    },
  ]);
  expect(await app.inject('/text')).toMatchObject({ statusCode: 429, body: 'Slow down' });
});

test('an onRefusal that only logs gives the usual refusal', async () => {
  const onRefusal = vi.fn();
  const app = await appWith({ rate, onRefusal });
  await app.get('/', ok).inject('/');
  const refusal = await app.inject('/');
  expect([refusal.statusCode, refusal.json().code]).toEqual([429, 'RATE_LIMIT_EXCEEDED']);
  expect(onRefusal).toHaveBeenCalledOnce();
});

test.each([
  ['logs', () => {}, /"RATE_LIMIT_EXCEEDED"/],
  ['gives a count', async () => 1, /"RATE_LIMIT_EXCEEDED"/],
  ['resolves to JSON', async () => ({ wait: true }), /^{"wait":true}$/],
  ['returns a stream', () => Readable.from(['Later']), /^Later$/],
  ['only sets a header', (_, reply) => reply.header('x', 'y'), /"RATE_LIMIT_EXCEEDED"/],
  ['returns JSON', () => ({ wait: true }), /^{"wait":true}$/],
  ['returns a body', () => 'Later', /^Later$/],
  ['sends', (_, reply) => void reply.send('Later'), /^Later$/],
  ['sends later', (_, reply) => setImmediate(() => reply.send('Later')) && reply, /^Later$/],
])(
  'a hook’s onRefusal that %s has one answer, behind a slow onSend',
  async (_, onRefusal, body) => {
    const onSend = vi.fn(() => new Promise((resolve) => setImmediate(resolve)));
    const app = newApp().addHook('onRequest', rateLimit({ rate, onRefusal }));
    await app.addHook('onSend', onSend).get('/', ok).inject('/');
    expect(await app.inject('/')).toMatchObject({
      statusCode: 429,
      body: expect.stringMatching(body),
    });
    expect(onSend).toHaveBeenCalledTimes(2);
  },
);

describe('under a policy that reads a body', () => {
  const email = { rate: '2/day', by: 'body:email' };
  const post = (payload, remoteAddress) => ({
    method: 'POST',
    url: '/',
    headers: { 'content-type': 'application/json' },
    payload,
    remoteAddress,
  });

  test.each([
    ['{}', '401 401 429', [[expect.stringContaining('a preValidation hook answered')]]],
    ['{', '400 400 429', []],
  ])(
    'the body %s, which never reaches the limit, is charged for its head',
    async (body, all, warnings) => {
      const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
      onTestFinished(() => warn.mockRestore());
      const app = newApp().addHook('preValidation', async (_, reply) => reply.code(401).send());
      const limits = { email, everyone: { rate: '2/day', by: 'global' } };
      await app.register(rateLimit, { policy: await loadPolicy({ limits }) });
      app.post('/', ok);
      expect(await statuses(app, post(body), post(body), post(body))).toBe(all);
      expect(warn.mock.calls).toEqual(warnings);
    },
  );

  test("a limit is charged before the route's own hook can answer", async () => {
    const app = await appWith({ policy: await loadPolicy({ limits: { email } }) });
    app.post('/', { preValidation: async (_, reply) => reply.code(401).send() }, ok);
    const requests = [1, 2, 3].map((n) => post({ email: 'a' }, `192.0.2.${n}`));
    expect(await statuses(app, ...requests)).toBe('401 401 429');
  });
});

test('options on a prototype are all heeded', async () => {
  const options = Object.assign(Object.create({ skip: ({ url }) => url === '/free' }), { rate });
  const app = newApp().addHook('onRequest', rateLimit(options)).get('/', ok).get('/free', ok);
  expect(await statuses(app, '/free', '/', '/')).toBe('200 200 429');
});

test('wrong options fail at the start, and name their route', async () => {
  await expect(appWith({ max: 5, timeWindow: 1000 })).rejects.toThrow(/timeWindow/);
  await expect(appWith({ rate, hook: 'onSend' })).rejects.toThrow(/hook must be/);
  const app = await appWith({ rate });
  expect(() => app.get('/a', own({ rate: 'fast' }), ok)).toThrow(/GET \/a: .*rate/);
  expect(() => app.get('/b', own(true), ok)).toThrow(/must be options/);
  app.get('/c', own({ name: 'n', rate }), ok);
  expect(() => app.get('/d', own({ name: 'n', rate: '2/day' }), ok)).toThrow(/other options/);
});

test('a policy reads the parsed body and the user, with no hook named', async () => {
  const limits = { mail: { rate, by: 'body:email' }, user: { rate: '2/day', by: 'consumer' } };
  const identify = ({ query }) => ({ consumer: query.user });
  const app = await appWith({ policy: await loadPolicy({ limits }), identify });
  expect(() => app.get('/own', own({ rate }), ok)).toThrow(/in that policy/);
  app.post('/', ok);
  const as = (user, email) => ({ method: 'POST', url: `/?user=${user}`, body: { email } });
  const calls = [as('a', 'x'), as('b', 'x'), as('a', 'y'), as('a', 'z'), as('b', 'z')];
  expect(await statuses(app, ...calls)).toBe('200 429 200 429 200');
});

test('under a policy that reads a body, the other limits come before the parser', async () => {
  const limits = {
    client: { rate: '3/day' },
    slots: { algorithm: 'concurrency', max: 1 },
    mail: { rate: '9/day', by: 'body:email' },
  };
  const app = await appWith({ policy: await loadPolicy({ limits }) });
  const beforeParser = vi.fn(async () => {});
  app.post('/', { preParsing: beforeParser }, ok);
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  const post = async (body, type = 'application/json') =>
    (await call(url, '/', { method: 'POST', headers: { 'content-type': type }, body })).status;
  expect(await post('{'), 'malformed').toBe(400);
  expect(await post('a', 'a/b'), 'of an unknown type').toBe(415);
  expect(await post('{"email":"a"}'), 'the slot is free again').toBe(200);
  expect(await post('{'), 'all three were charged').toBe(429);
  expect(beforeParser).toHaveBeenCalledTimes(3);
});

test('a limit that would be lost fails at the start', async () => {
  const policy = await loadPolicy({ limits: { api: { rate } } });
  await expect(appWith({ policy, global: false })).rejects.toThrow(/would limit nothing/);
  const app = await appWith({ rate: '9/day' });
  app.addHook('onRoute', (route) => Object.assign(route.config, { rateLimit: { rate } }));
  await expect(app.get('/a', ok).ready()).rejects.toThrow(/GET \/a: an onRoute hook/);
});

test('it follows trustProxy, also in a route’s limit that is made at its first request', async () => {
  const app = newApp({ trustProxy: '127.0.0.1' });
  app.register(rateLimit, { rate }).get('/', ok).get('/own', own({ rate }), ok);
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  for (const path of ['/', '/own']) {
    const from = async (client) =>
      (await call(url, path, { headers: { 'x-forwarded-for': `192.0.2.${client}` } })).status;
    expect([await from(1), await from(1), await from(2)]).toEqual([200, 429, 200]);
  }
});

test('it follows a policy file that changes', async () => {
  const text = (count) => `limits: { api: { rate: ${count}/day, by: ip } }`;
  const file = policyFile(text(1));
  const app = (await appWith({ policy: await loadPolicy(file) })).get('/', ok);
  const limit = async () => (await app.inject('/')).headers['x-ratelimit-limit'];
  expect(await limit()).toBe('1');
  writeFileSync(file, text(50));
  await expect.poll(limit, { timeout: 10_000 }).toBe('50');
});

test('it closes with the app', async () => {
  const app = await appWith({ rate });
  await app.get('/', own({ rate }), ok).close();
  for (const limiter of [app.rateLimit.limiter, app.rateLimit.limiterOf('GET /')])
    expect(() => limiter.peek('127.0.0.1')).toThrow(/closed/);
});

test.each([true, false])('a route’s twins share its buckets (awaited: %s)', async (awaits) => {
  const app = newApp();
  const registered = app.register(rateLimit, { global: false });
  if (awaits) await registered;
  app.route({ method: ['GET', 'POST'], url: '/both', ...own({ rate }), handler: ok });
  app.register(async (child) => child.get('/', own({ rate }), ok), { prefix: '/v1' });
  const head = (url) => ({ method: 'HEAD', url });
  expect(await statuses(app, '/both', head('/both'))).toBe('200 429');
  expect(await statuses(app, '/v1', '/v1/', head('/v1'), head('/v1/'))).toBe('200 429 429 429');
});

test('a route that is added late to an earlier scope is limited', async () => {
  const app = newApp();
  let earlier;
  await app.register(async (child) => {
    earlier = child;
  });
  await app.register(rateLimit, { rate });
  earlier.get('/', ok);
  expect(await statuses(app, '/', '/')).toBe('200 429');
});

test.each([
  [{ rateLimit: { rate } }, /GET \/a: .* config\.rateLimit/],
  [{ config: { ratelimit: { rate } } }, /GET \/a: .* config\.rateLimit/],
  [own(null), /GET \/a: a route's limit must be options/],
])('the route setting %j is refused', async (setting, message) => {
  const app = await appWith({ global: false });
  expect(() => app.get('/a', setting, ok)).toThrow(message);
});
