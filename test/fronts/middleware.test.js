import { once } from 'node:events';
import { createServer, ServerResponse } from 'node:http';
import { connect } from 'node:http2';
import { Readable } from 'node:stream';
import { createAdaptorServer } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rateLimit as forExpress } from '../../src/express.ts';
import { rateLimit as forFastify } from '../../src/fastify.ts';
import { rateLimit as forHono } from '../../src/hono.ts';
import { hashApiKey } from '../../src/policy/identity.ts';
import { loadPolicy } from '../../src/policy.ts';
import { redisStore } from '../../src/redis.ts';
import { policyFile, ROOT } from '../support/files.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { call, open, rawSocket, startUpstream, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { run } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const nodeHeader = (request, name) => request.headers[name];

const sendingText = (textOf) => async (_, response, decision) => response.send(textOf(decision));

const headersFor = ({ cost }) => (cost ? { 'X-Cost': cost } : {});

async function* bodyFor({ hold }) {
  yield Buffer.from('ok');
  if (hold) await new Promise(() => {});
}

const webResponseFor = (query) =>
  new Response(Readable.toWeb(Readable.from(bodyFor(query))), {
    status: Number(query.status ?? 200),
    headers: headersFor(query),
  });

/** Answers as the query says: `status`, `cost`, `trailer`, and `hold` for a body that never ends. */
function scripted(request, response) {
  const query = Object.fromEntries(new URL(request.url, 'http://h').searchParams);
  response.writeHead(query.status ?? 200, headersFor(query));
  if (query.trailer) response.addTrailers({ 'X-Cost': query.trailer });
  Readable.from(bodyFor(query)).pipe(response);
}

/** `serve` gives a server that runs the handlers in turn, and then `reached`. Errors become 500s. */
const FRAMEWORKS = {
  'node:http': {
    answering: (textOf) => (_, response, decision) => response.end(textOf(decision)),
    rateLimit: forExpress,
    header: nodeHeader,
    serve: (handlers, reached) =>
      createServer((request, response) => {
        const step = (i) => (error) => {
          if (error) response.writeHead(500).end();
          else if (i < handlers.length) handlers[i](request, response, step(i + 1));
          else if (request.url === '/')
            Promise.resolve(reached()).then((text) => response.end(text));
          else scripted(request, response);
        };
        step(0)();
      }),
  },
  Express: {
    answering: sendingText,
    rateLimit: forExpress,
    header: nodeHeader,
    serve: (handlers, reached) =>
      createServer(
        express().use(
          handlers,
          async (request, response) =>
            request.url === '/' ? response.send(await reached()) : scripted(request, response),
          (_error, _request, response, _next) => response.sendStatus(500),
        ),
      ),
  },
  Fastify: {
    answering: sendingText,
    rateLimit: forFastify,
    header: nodeHeader,
    async serve(handlers, reached) {
      const app = Fastify();
      for (const handler of handlers) app.addHook('onRequest', handler);
      app.get('/script', ({ query }, reply) => {
        reply.code(Number(query.status ?? 200)).headers(headersFor(query));
        if (query.trailer) reply.trailer('x-cost', async () => query.trailer);
        return Readable.from(bodyFor(query));
      });
      await app.get('/', reached).ready();
      return app.server;
    },
  },
  Hono: {
    answering: (textOf) => async (context, decision) => context.text(textOf(decision)),
    decisionOn: (context) => context.get('rateLimit'),
    rateLimit: forHono,
    header: (context, name) => context.req.header(name),
    serve: (handlers, reached) =>
      createAdaptorServer(
        new Hono()
          .use(...handlers)
          .get('/', async () => new Response(await reached()))
          .get('/script', ({ req }) => webResponseFor(req.query()))
          .onError((_, context) => context.text('', 500)),
      ),
  },
};

const sending = (headers) => ({ headers });

describe.each(Object.entries(FRAMEWORKS))('in %s', (name, framework) => {
  const {
    rateLimit,
    header,
    serve,
    answering,
    decisionOn = (request) => request.rateLimit,
  } = framework;

  async function appWith(...options) {
    const [handlers, reached] = [options.map((each) => rateLimit(each)), vi.fn(() => 'ok')];
    const server = await serve(handlers, reached);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() =>
      Promise.all([server.close(), ...handlers.map((handler) => handler.close())]),
    );
    return { url: `http://127.0.0.1:${server.address().port}`, reached };
  }

  test("one line gives the gateway's headers and 429", async () => {
    const { url, reached } = await appWith({ rate: '1/h', burst: 2 });
    const [first, , refusal] = await repeat(3, () => call(url));
    expect(first).toMatchObject({
      text: 'ok',
      headers: { 'x-ratelimit-limit': '2', 'x-ratelimit-remaining': '1' },
    });
    expect(refusal).toMatchObject({
      status: 429,
      headers: { 'content-type': 'application/json', 'x-ratelimit-remaining': '0' },
    });
    expect(refusal.json().error).toMatchObject({
      code: 'RATE_LIMIT_EXCEEDED',
      retryAfter: Number(refusal.headers['retry-after']),
    });
    expect(reached).toHaveBeenCalledTimes(2);
  });

  test('the response settles the cost, or refunds it', async () => {
    const terms = { cost: 10, settle: 'header:X-Cost', refundOn: ['4xx', 500] };
    const { url } = await appWith({ rate: '1/day', burst: 100, ...terms });
    // A web Response has no trailers.
    const late = name === 'Hono' ? 'cost=20' : 'trailer=20';
    for (const query of ['cost=3', 'status=404&cost=9', '', late])
      await call(url, `/script?${query}`);
    expect((await call(url)).headers['x-ratelimit-remaining']).toBe('57');
  });

  test('a key function that gives several values is charged to each, up to 16', async () => {
    const key = (request) => JSON.parse(header(request, 'x-keys'));
    const { url } = await appWith({ rate: '1/day', key });
    const many = (count) => Array.from({ length: count }, (_, i) => i);
    const keys = ['a', ['b', 'a'], ['b', 'c', 'c'], 'c', [[]], null, many(17), many(16)];
    const calls = keys.map((each) => sending({ 'x-keys': JSON.stringify(each) }));
    expect(await statusesOf(url, ...calls)).toEqual([200, 429, 200, 429, 200, 429, 400, 200]);
  });

  test('a slot outlasts a hang-up, until the handler ends its response', async () => {
    const limit = rateLimit({ algorithm: 'concurrency', max: 1 });
    let finish;
    const work = new Promise((resolve) => {
      finish = resolve;
    });
    const reached = vi.fn(() => 'ok').mockImplementationOnce(() => work);
    const server = await serve([limit], reached);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => Promise.all([server.close(), limit.close()]));
    const url = `http://127.0.0.1:${server.address().port}`;

    const request = open(url).end();
    const [, response] = await once(server, 'request');
    await expect.poll(() => reached.mock.calls.length).toBe(1);
    request.destroy();
    await once(response, 'close');
    expect(await statusesOf(url, '/', '/')).toEqual([429, 429]);
    finish('late');
    await expect.poll(async () => (await call(url)).status).toBe(200);
  });

  test('a streamed response frees its slot when the caller leaves', async () => {
    const { url } = await appWith({ algorithm: 'concurrency', max: 1, cost: 5 });
    expect(await statusesOf(url, '/', '/script')).toEqual([200, 200]);
    const request = open(url, '/script?hold=1').end();
    (await once(request, 'response'))[0].on('error', () => {});
    expect((await call(url)).status).toBe(429);
    request.destroy();
    await expect.poll(async () => (await call(url)).status).toBe(200);
  });

  test('a fair queue serves by priority, and turns away what cannot wait', async () => {
    const priority = vi.fn((request) => header(request, 'x-priority'));
    const { url } = await appWith({
      algorithm: 'fair-queue',
      max: 1,
      maxWaiting: 2,
      maxWait: '1min',
      priority,
    });
    const holder = open(url, '/script?hold=1').end();
    (await once(holder, 'response'))[0].on('error', () => {});
    const answers = {};
    for (const [i, name] of ['low', 'normal', 'high'].entries()) {
      answers[name] = call(url, '/', { headers: { 'x-priority': name } });
      await expect.poll(() => priority.mock.calls.length).toBe(i + 2);
    }
    expect((await answers.low).json().error.code).toBe('OVERLOADED');
    holder.destroy();
    expect([(await answers.high).status, (await answers.normal).status]).toEqual([200, 200]);
  });

  test('pipelined requests whose caller hangs up free their slots', async () => {
    const { url } = await appWith({ algorithm: 'concurrency', max: 20 });
    const remaining = async () => (await call(url)).headers['x-ratelimit-remaining'];
    const socket = rawSocket(url);
    socket.write('GET /script?hold=1 HTTP/1.1\r\nhost: h\r\n\r\n'.repeat(15));
    await expect.poll(remaining).toBe('4');
    socket.destroy();
    await expect.poll(remaining).toBe('19');
  });

  test('X-Forwarded-For counts only from trusted proxies', async () => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const chains = ['192.0.2.1, 2001:db8::1', '192.0.2.2, 2001:db8::2', '203.0.113.9:1'].map(
      (chain) => sending({ 'x-forwarded-for': chain }),
    );
    expect(
      await statusesOf(
        (await appWith({ rate: '1/h', trustedProxies: ['127.0.0.1'] })).url,
        ...chains,
      ),
    ).toEqual([200, 429, 200]);
    expect(await statusesOf((await appWith({ rate: '1/h' })).url, ...chains)).toEqual([
      200, 429, 429,
    ]);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/trustedProxies/)]]);
  });

  test('key, cost and skip functions apply, and a missing key is the address', async () => {
    const { url } = await appWith({
      limits: {
        user: { rate: '5/h', key: (request) => header(request, 'user') },
        all: { rate: '4/h', key: () => 'all', cost: 1 },
      },
      cost: (request) => Number(header(request, 'cost') ?? 5),
      skip: (request) => header(request, 'user') === 'admin',
    });
    const users = ['a', 'a', undefined, undefined, '127.0.0.1', 'admin', 'admin', 'x'.repeat(2000)];
    expect(await statusesOf(url, ...users.map((user) => sending(user && { user })))).toEqual([
      200, 429, 200, 429, 200, 200, 200, 400,
    ]);
    expect(
      await statusesOf(
        url,
        ...['6', '0.5', '1'].map((cost) => sending({ user: 'b', cost })),
        sending({ user: 'c' }),
      ),
    ).toEqual([403, 500, 200, 429]);
  });

  test("a function that fails goes to the framework's error handling", async () => {
    const failures = [
      { key: () => JSON.parse('{') },
      { key: [async () => JSON.parse('{'), () => JSON.parse('{')] },
      { key: () => ({ $gt: '' }) },
      { skip: () => Promise.reject() },
      { cost: () => Promise.reject('route') },
      { plan: async () => 7 },
    ];
    for (const options of failures) {
      const { url, reached } = await appWith({ rate: '5/h', ...options });
      expect(await statusesOf(url, '/')).toEqual([500]);
      expect(reached).not.toHaveBeenCalled();
    }
    expect(() => rateLimit({ rate: '5/h', windowMs: 1 })).toThrow(/windowMs: is not one of/);
  });

  test('key, cost, skip and plan may be async, and a key has one bucket under every plan', async () => {
    const later = (field) => (request) => ({
      // biome-ignore lint/suspicious/noThenProperty: an ORM's query is a thenable
      then: (resolve) => setImmediate(resolve, header(request, field)),
    });
    const { url } = await appWith({
      rate: '2/day',
      plans: { pro: { rate: '5/day' }, staff: 'unlimited' },
      key: later('user'),
      plan: later('plan'),
      skip: later('skip'),
      cost: async () => 2,
    });
    const calls = [
      {},
      {},
      { plan: 'Pro' },
      { plan: 'pro' },
      { plan: 'staff' },
      { plan: 'gold' },
      { skip: '1' },
      { user: 'b' },
    ];
    expect(await statusesOf(url, ...calls.map((each) => sending({ user: 'a', ...each })))).toEqual([
      200, 429, 200, 429, 200, 429, 200, 200,
    ]);
  });

  test('onRefusal answers, with the status and the headers already set', async () => {
    const { url, reached } = await appWith({
      rate: '1/h',
      onRefusal: answering(({ limitedBy }) => `slow down for ${limitedBy}`),
    });
    const [, refusal] = await repeat(2, () => call(url));
    expect(refusal).toMatchObject({
      status: 429,
      text: 'slow down for default',
      headers: {
        'retry-after': expect.stringMatching(/^3[56]\d\d$/),
        'x-ratelimit-remaining': '0',
      },
    });
    expect(refusal.headers['content-type'] ?? '').not.toMatch(/json/);
    expect(reached).toHaveBeenCalledOnce();
  });

  test('an onRefusal that fails lets nothing through', async () => {
    const { url, reached } = await appWith({ rate: '0/h', onRefusal: () => Promise.reject() });
    expect((await call(url)).status).toBeGreaterThanOrEqual(400);
    expect(reached).not.toHaveBeenCalled();
  });

  test("refusal restates the answer, and a limit's own stands first", async () => {
    const { url } = await appWith({
      limits: { api: { rate: '1/h', refusal: { status: 403 } } },
      refusal: {
        status: 420,
        headers: { 'X-Why': '{limit}' },
        body: { message: 'Trop tôt: {limit}' },
      },
    });
    const [, refusal] = await repeat(2, () => call(url));
    expect([refusal.status, refusal.headers['x-why'], refusal.json()]).toEqual([
      403,
      'api',
      { message: 'Trop tôt: api' },
    ]);
  });

  test('the request has the decision of the tighter limiter', async () => {
    const seen = [];
    const skip = (request) => seen.push(decisionOn(request)?.remaining);
    const { url } = await appWith({ rate: '2/h' }, { rate: '9/h' }, { rate: '1/h', skip });
    await call(url);
    expect(seen).toEqual([1]);
  });

  test('a policy file runs in process', async () => {
    const file = policyFile(`
upstream: \${UNSET_UPSTREAM}
cors: { origins: [https://app.test] }
quotaPath: /quota
consumers: { alice: { keys: ["sha256:${hashApiKey('secret')}"], plan: pro } }
limits:
  api: { rate: 1/day, by: consumer, match: { path: /script }, plans: { pro: { rate: 2/day } } }`);
    const { url } = await appWith({ policy: await loadPolicy(file) });
    const alice = { path: '/script', headers: { 'x-api-key': 'secret' } };
    expect(
      await statusesOf(url, '/script', 'http://a.test/script', '/', alice, alice, alice),
    ).toEqual([200, 429, 200, 200, 200, 429]);
    expect((await call(url, '/quota', sending(alice.headers))).json().limits.api).toMatchObject({
      capacity: 2,
      remaining: 0,
    });
    const origin = 'https://app.test';
    expect((await call(url, '/', sending({ origin }))).headers['access-control-allow-origin']).toBe(
      origin,
    );
    const preflight = {
      method: 'OPTIONS',
      headers: { origin, 'access-control-request-method': 'PUT' },
    };
    expect(await statusesOf(url, preflight)).toEqual([204]);
  });

  test('a list of one value is that value', async () => {
    const { url } = await appWith({
      rate: '1/h',
      key: (request) => JSON.parse(header(request, 'user')),
    });
    const users = ['"bob"', '["bob"]', '[["bob"]]', '["bob","bob"]'].map((user) =>
      sending({ user }),
    );
    expect(await statusesOf(url, ...users)).toEqual([200, 429, 429, 429]);
  });

  test.each([[[2, 9]], [[9, 2]]])('of two limiters %j the tighter shows', async (counts) => {
    const { url } = await appWith(
      ...counts.map((count) => ({ rate: `${count}/h`, headers: 'draft-6' })),
    );
    expect((await call(url)).headers).toMatchObject({
      'ratelimit-limit': '2',
      'ratelimit-remaining': '1',
    });
  });

  test('a queued request waits, and one who hangs up never reaches the handler', async () => {
    const { url, reached } = await appWith({ rate: '2/s', algorithm: 'leaky-bucket', queue: 5 });
    const began = performance.now();
    await call(url);
    await rawSocket(url).end('GET / HTTP/1.1\r\nhost: a\r\n\r\n').ended;
    expect((await call(url)).status).toBe(200);
    expect(performance.now() - began).toBeGreaterThan(990);
    expect(reached).toHaveBeenCalledTimes(2);
  });

  test('two apps share a limit through Redis', async () => {
    const { url } = await forThisTest(startRedis());
    const apps = await repeat(2, () =>
      appWith({ name: 'api', rate: '3/h', store: redisStore({ url, timeout: PATIENT }) }),
    );
    expect(await repeat(4, async (i) => (await call(apps[i % 2].url)).status)).toEqual([
      200, 200, 200, 429,
    ]);
  });
});

test('Hono away from Node needs an address or a key, and never guesses one', async () => {
  const statusWith = async (options) => {
    const app = new Hono()
      .use(forHono({ rate: '1/h', ...options }))
      .get('/', () => Response.redirect('http://a.test'));
    const { status, headers } = await app
      .onError((error, context) => context.text(error.message, 500))
      .request('/');
    return [status, headers.get('x-ratelimit-limit')];
  };
  expect(await statusWith({})).toEqual([500, null]);
  expect(await statusWith({ key: () => 'k' })).toEqual([302, '1']);
  expect(await statusWith({ address: () => '192.0.2.1' })).toEqual([302, '1']);
});

test('the types suit each framework', async () => {
  const options =
    '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node'.split(' ');
  const args = ['node_modules/typescript/bin/tsc', ...options, 'test/fronts/types/frameworks.ts'];
  expect(await run(process.execPath, args, { cwd: ROOT })).toMatchObject({ code: 0, stdout: '' });
});

test('Hono off Node settles too, and holds a slot until the body is over', async () => {
  const limits = {
    busy: { algorithm: 'concurrency', max: 1 },
    tokens: { rate: '100/day', settle: 'header:x-cost' },
  };
  const app = new Hono()
    .use(forHono({ limits, key: () => 'k', headers: 'draft-11' }))
    .get('/', ({ req }) => webResponseFor(req.query()));
  const streaming = await app.request('/?hold=1&cost=40');
  const refusal = await app.request('/');
  expect([refusal.status, refusal.headers.get('ratelimit')]).toEqual([
    429,
    expect.stringContaining('r=60'),
  ]);
  await streaming.body.cancel();
  await expect.poll(async () => (await app.request('/')).status).toBe(200);
});

test('an HTTP/2 request that is cancelled before its decision takes no slot', async () => {
  const app = Fastify({ http2: true });
  const arrived = vi.fn();
  app.addHook('onRequest', async ({ url, raw }) => {
    if (url === '/slow') await Promise.all([once(raw.stream, 'close'), arrived()]);
  });
  app.addHook('onRequest', forFastify({ algorithm: 'concurrency', max: 1, key: () => 'k' }));
  const session = connect(await app.get('/*', () => 'ok').listen({ host: '127.0.0.1', port: 0 }));
  onTestFinished(() => Promise.all([session.destroy(), app.close()]));
  const slow = session.request({ ':path': '/slow' }).on('error', () => {});
  await expect.poll(() => arrived).toHaveBeenCalled();
  await once(slow.destroy(), 'close');
  const statusOf = async () =>
    (await once(session.request({ ':path': '/' }).resume(), 'response'))[0][':status'];
  expect(await repeat(3, statusOf)).toEqual([200, 200, 200]);
});

test('a trailer outranks a header that is written after it', async () => {
  const limit = forExpress({ rate: '100/day', settle: 'header:x-cost' });
  const { url } = await startUpstream((request, response) =>
    limit(request, response, () => {
      response.setHeader('x-cost', 5).addTrailers({ 'x-cost': 30 });
      response.end();
    }),
  );
  await call(url);
  expect((await call(url)).headers['x-ratelimit-remaining']).toBe('69');
});

test('a handler that never ends keeps its slot for 30 s after the hang-up', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const hangUp = new AbortController();
  const app = new Hono()
    .use(forHono({ algorithm: 'concurrency', max: 1, key: () => 'all' }))
    .get('/', () => new Response(null))
    .get('/stuck', () => new Promise(() => {}));
  const stuck = new Request('http://h/stuck', { signal: hangUp.signal });
  app.request(stuck);
  await vi.advanceTimersByTimeAsync(60_000);
  hangUp.abort();
  await vi.advanceTimersByTimeAsync(29_999);
  expect([stuck.signal.aborted, (await app.request('/')).status]).toEqual([true, 429]);
  await vi.advanceTimersByTimeAsync(1);
  expect((await app.request('/')).status).toBe(200);
});

test("a middleware's limiter shares the seats of its fair queue", async () => {
  const limit = forExpress({ algorithm: 'fair-queue', max: 1, maxWait: '0ms' });
  const held = [];
  const { url } = await startUpstream((request, response) =>
    limit(request, response, () => held.push(response)),
  );
  call(url).catch(() => {});
  await expect.poll(() => held.length).toBe(1);
  await expect(limit.limiter.run('192.0.2.1', () => {})).rejects.toMatchObject({
    name: 'OverloadedError',
  });
});

test('a WebSocket that Fastify hands over gives its seat up', async () => {
  const app = Fastify({ forceCloseConnections: true });
  const sockets = [];
  app.addHook('onRequest', forFastify({ algorithm: 'fair-queue', max: 1, maxWait: '0ms' }));
  app.get('/socket', (_, reply) => void reply.hijack());
  app.get('/', () => 'ok');
  // This is how @fastify/websocket routes a handshake.
  app.server.on('upgrade', (request, socket) => {
    const response = new ServerResponse(request);
    response.assignSocket(socket);
    sockets.push(socket);
    app.routing(request, response);
  });
  const url = await app.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    return app.close();
  });
  open(url, '/socket', { headers: { connection: 'upgrade', upgrade: 'websocket' } }).end();
  await expect.poll(() => sockets.length).toBe(1);
  expect((await call(url)).status).toBe(200);
});
