// The set-ups in which a limit would otherwise be wrong in silence.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import express from 'express';
import Fastify from 'fastify';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rateLimit } from '../../src/express.ts';
import { rateLimit as fastifyLimit } from '../../src/fastify.ts';
import { createLimiter, memoryStore, rateLimitHeaders } from '../../src/index.ts';
import { rateLimit as nestLimit } from '../../src/nest.ts';
import { withRateLimit } from '../../src/web.ts';
import { ROOT, tempFolder } from '../support/files.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { run } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const rate = '1/day';
const ok = (_, response) => response.end();
const showError = (error, _, response, _next) => response.status(500).end(error.message);
const serve = async (app) => (await startUpstream(app.use(ok, showError))).url;

/** Runs main.mjs in a folder that has this package and Vite installed. */
async function runProject(files) {
  const cwd = tempFolder(files);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/weirgate'));
  symlinkSync(join(ROOT, 'node_modules/vite'), join(cwd, 'node_modules/vite'));
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  const { code, stdout, stderr } = await run(process.execPath, ['main.mjs'], { cwd });
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}

describe.each([
  [
    'Express',
    (trust, options) => serve(express().set('trust proxy', trust).use(rateLimit(options))),
  ],
  [
    'Fastify',
    (trustProxy, options) => {
      const app = Fastify({ trustProxy, forceCloseConnections: true });
      onTestFinished(() => app.close());
      app.addHook('onRequest', fastifyLimit(options)).get('/', () => 'ok');
      return app.listen({ port: 0, host: '127.0.0.1' });
    },
  ],
])("%s's proxy setting", (_, appWith) => {
  const askFrom = (url, header, ...values) =>
    statusesOf(url, ...values.map((value) => ({ headers: { [header]: value } })));
  const CLIENTS = ['192.0.2.1', '192.0.2.2', '198.51.100.9, 192.0.2.1'];

  test.each([
    ['127.0.0.1', {}, 'x-forwarded-for', [200, 200, 429]],
    ['127.0.0.1', { addressHeader: 'X-Real-IP' }, 'x-real-ip', [200, 200, 429]],
    ['10.0.0.1', {}, 'x-forwarded-for', [200, 429, 429]],
    ['10.0.0.1', { addressHeader: 'X-Real-IP' }, 'x-real-ip', [200, 429, 429]],
    [false, { addressHeader: 'X-Real-IP', trustedProxies: 1 }, 'x-real-ip', [200, 200, 429]],
    ['127.0.0.1', { trustedProxies: 0 }, 'x-forwarded-for', [200, 429, 429]],
    [true, { trustedProxies: 1 }, 'x-forwarded-for', [200, 200, 429]],
    [true, { key: () => 'needs no address' }, 'x-forwarded-for', [200, 429, 429]],
  ])('%j with %j and %s gives %j', async (trust, options, header, statuses) => {
    const url = await appWith(trust, { rate, ...options });
    expect(await askFrom(url, header, ...CLIENTS)).toEqual(statuses);
  });

  test.each([
    ['x-real-ip', () => '192.0.2.1'],
    ['forwarded', (i) => `for=198.51.100.${i}, for=192.0.2.1`],
  ])("with %s, a caller's X-Forwarded-For changes nothing", async (addressHeader, sentBy) => {
    const url = await appWith('127.0.0.1', { rate, addressHeader });
    const calls = ['192.0.2.7', ',', '192.0.2.7, 127.0.0.1'].map((forged, i) => ({
      headers: { [addressHeader]: sentBy(i), 'x-forwarded-for': forged },
    }));
    expect(await statusesOf(url, ...calls)).toEqual([200, 429, 429]);
  });

  test.each([true, '0.0.0.0/1, 128.0.0.0/1', () => true])('%s is an error', async (trust) => {
    const url = await appWith(trust, { rate });
    for (const { text } of await repeat(2, () => call(url)))
      expect(text).toMatch(/trusts everybody/);
  });
});

test.each([
  ['Express', (trust) => new ExpressAdapter(express().set('trust proxy', trust))],
  ['Fastify', (trustProxy) => new FastifyAdapter({ trustProxy })],
])("NestJS follows %s's proxy setting", async (_, adapterWith) => {
  class Items {
    list() {}
  }
  Get()(Items.prototype, 'list', Object.getOwnPropertyDescriptor(Items.prototype, 'list'));
  Controller()(Items);
  class App {}
  Module({ controllers: [Items] })(App);
  async function statusesWith(trust) {
    const options = { logger: false, forceCloseConnections: true };
    const app = await NestFactory.create(App, adapterWith(trust), options);
    onTestFinished(() => app.close());
    await app.useGlobalGuards(nestLimit({ rate })).listen(0, '127.0.0.1');
    const calls = [1, 2, 1].map((host) => ({ headers: { 'x-forwarded-for': `192.0.2.${host}` } }));
    return statusesOf(await app.getUrl(), ...calls);
  }
  expect(await statusesWith('127.0.0.1')).toEqual([200, 200, 429]);
  expect(await statusesWith(true)).toEqual([500, 500, 500]);
});

test.each([
  [true, {}, [500, 500]],
  ['loopback', { addressHeader: 'X-Real-IP' }, [500, 500]],
  [true, { trustedProxies: 1 }, [404, 429]],
  [false, {}, [404, 429]],
])(
  'Express middleware on Fastify with trustProxy %s and %j',
  async (trustProxy, more, statuses) => {
    class App {}
    Module({})(App);
    const options = { logger: false, forceCloseConnections: true };
    const app = await NestFactory.create(App, new FastifyAdapter({ trustProxy }), options);
    onTestFinished(() => app.close());
    await app.use(rateLimit({ rate, ...more })).listen(0, '127.0.0.1');
    const calls = [1, 2].map((i) => ({
      headers: { 'x-forwarded-for': `192.0.2.${i}, 192.0.2.9` },
    }));
    expect(await statusesOf(await app.getUrl(), ...calls)).toEqual(statuses);
  },
);

test('in a cluster worker, a limiter needs a store', async () => {
  const main = `import cluster from 'node:cluster';
if (cluster.isPrimary) cluster.fork();
else {
  const { createLimiter, memoryStore } = await import('weirgate');
  const { rateLimit } = await import('weirgate/express');
  const { createFetch } = await import('weirgate/client');
  const policy = await (await import('weirgate/policy')).loadPolicy({ limits: { a: { rate: '1/s' } } });
  const outcomeOf = (make, options) => { try { return make(options) && 'made' } catch (e) { return e.message } };
  console.log(JSON.stringify([{}, { store: memoryStore() }].map((more) => [
    outcomeOf(createLimiter, { rate: '1/s', name: 'b', ...more }),
    outcomeOf(rateLimit, { rate: '1/s', ...more }),
    outcomeOf(rateLimit, { policy, ...more }),
    outcomeOf(createFetch, { rate: '1/s', ...more }),
    outcomeOf(createFetch, { concurrency: 1, ...more }),
  ])));
  cluster.worker.disconnect();
}`;
  const [without, withStore] = await runProject({ 'main.mjs': main });
  expect(without).toEqual(Array(5).fill(expect.stringMatching(/would count alone/)));
  expect(withStore).toEqual(Array(5).fill('made'));
});

describe('a middleware that is made in a handler', () => {
  test('throws when a request is repeated, also after an await', async () => {
    const url = await serve(
      express().use(async (...args) => {
        await null;
        rateLimit({ rate })(...args);
      }),
    );
    expect(await statusesOf(url, '/', '/')).toEqual([200, 200]);
    expect((await call(url)).text).toMatch(/make it once, outside the handler/);
  });

  test('throws after an await before its call, and whatever id a proxy adds', async () => {
    const make = async () => rateLimit({ rate });
    const url = await serve(express().use(async (...args) => (await make())(...args)));
    const calls = [1, 2, 3].map((id) => ({ headers: { 'X-Request-Id': id, traceparent: id } }));
    expect(await statusesOf(url, ...calls)).toEqual([200, 200, 500]);
  });

  test('recovers from a false alarm as soon as a cache has kept it', async () => {
    let kept;
    const url = await serve(
      express().use((request, ...rest) => {
        if (request.url === '/expired') kept = rateLimit({ rate: '9/day' });
        kept(request, ...rest);
      }),
    );
    await statusesOf(url, '/expired', '/expired', '/expired');
    expect(await statusesOf(url, '/', '/expired', '/expired')).toEqual([200, 200, 200]);
  });

  test('is not several from one loop, in an app that is built for each test', async () => {
    const ask = async () => {
      const url = await serve(express().use([1, 2, 3].map(() => rateLimit({ rate }))));
      return (await call(url, '/', { headers: { host: 'a.test' } })).status;
    };
    expect(await repeat(4, ask)).toEqual([200, 200, 200, 200]);
  });

  test.each([
    ['no two requests are alike', () => ({ rate })],
    ['each has a new store', () => ({ name: 'new', rate, store: memoryStore() })],
  ])('warns once if %s', async (_, options) => {
    const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const url = await serve(express().use((...args) => rateLimit(options())(...args)));
    await statusesOf(url, ...Array.from({ length: 22 }, (_, i) => `/${i}`));
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/deployments.test.js.*make it once/)]]);
  });

  test('may be kept for each tenant', async () => {
    const kept = {};
    const url = await serve(
      express().use((request, ...rest) => {
        kept[request.url] ??= rateLimit({ rate });
        kept[request.url](request, ...rest);
      }),
    );
    const tenants = ['/a', '/b', '/c', '/d'];
    expect(await statusesOf(url, ...tenants)).toEqual([200, 200, 200, 200]);
    expect(await statusesOf(url, ...tenants)).toEqual([429, 429, 429, 429]);
  });

  test('is not what a test makes for each case', async () => {
    const make = () => withRateLimit({ rate, key: () => 'k' }, () => new Response());
    const ask = async () => (await make()(new Request('http://a.test/'))).status;
    expect(await repeat(4, ask)).toEqual([200, 200, 200, 200]);
  });

  test('throws the third time in a web handler', async () => {
    const route = async (request) => {
      await null;
      return withRateLimit({ rate, key: () => 'k' }, () => new Response())(request);
    };
    const ask = () =>
      route(new Request('http://a.test/', { headers: { host: 'a.test' } })).then(
        ({ status }) => status,
        String,
      );
    expect(await repeat(3, ask)).toEqual([200, 200, expect.stringMatching(/make it once/)]);
  });
});

test("Vite's hot reload keeps what was spent, and leaves no connection open", async () => {
  const redis = await forThisTest(startRedis());
  const store = JSON.stringify({ url: redis.url, timeout: PATIENT });
  const outcome = await runProject({
    'store.js': `import { redisStore } from 'weirgate/redis';
export const store = redisStore(${store});`,
    'app.js': `import { createLimiter } from 'weirgate';
import { rateLimit } from 'weirgate/express';
import { loadPolicy } from 'weirgate/policy';
import { store } from './store.js';
export const { limiter } = rateLimit({ name: 'api', rate: '9/day', key: () => 'k', store });
export const own = rateLimit({ policy: await loadPolicy({ store: ${store}, limits: { own: { rate: '9/day' } } }) });
export const tenants = [];
for (const _ of 'ab') tenants.push(rateLimit({ policy: await loadPolicy({ limits: { t: { rate: '9/day' } } }) }));
export const twin = () => createLimiter({ name: 'api', rate: '1/day', store });`,
    'disposing.js': `import { createLimiter } from 'weirgate';
import { store } from './store.js?another';
await globalThis.earlier?.close();
export const limiter = (globalThis.earlier = createLimiter({ name: 'jobs', rate: '9/day', store }));`,
    'main.mjs': `import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'vite';
const server = { middlewareMode: true, ws: false, watch: null };
const vite = await createServer({ server, logLevel: 'silent', ssr: { external: true }, optimizeDeps: { noDiscovery: true } });
const outcome = { 'app.js': [], 'disposing.js': [] };
const latest = {};
for (const isEdited of [false, false, true]) {
  for (const file of Object.keys(outcome)) {
    if (isEdited) writeFileSync(file, '\\n' + readFileSync(file));
    const known = await vite.moduleGraph.getModuleByUrl('/' + file);
    if (known) vite.moduleGraph.invalidateModule(known);
    latest[file] = await vite.ssrLoadModule('/' + file);
    outcome[file].push((await latest[file].limiter.consume('k')).remaining);
  }
}
outcome.tenants = latest['app.js'].tenants.map(({ limiter }) => limiter.consume('192.0.2.1').remaining);
try { latest['app.js'].twin() } catch ({ message }) { outcome.twin = message }
console.log(JSON.stringify(outcome));
// The process ends only if nothing that was replaced still holds a connection.
await Promise.all([latest['app.js'].own, ...Object.values(latest).map((m) => m.limiter), vite].map((it) => it.close()));`,
  });
  expect(outcome).toEqual({
    'app.js': [8, 7, 6],
    'disposing.js': [8, 7, 6],
    tenants: [8, 8],
    twin: expect.stringMatching(/already uses this store/),
  });
});

describe("Express's onRefusal", () => {
  const refusalWith = async (onRefusal) => {
    const app = express().set('views', tempFolder({ 'page.txt': '' }));
    app.engine('txt', (_file, _options, done) => setImmediate(done, null, 'rendered'));
    const url = await serve(app.use(rateLimit({ rate, onRefusal })));
    return (await repeat(2, () => call(url)))[1];
  };

  test.each([
    ['only logs', () => {}],
    ['only logs, in its own time', () => new Promise(setImmediate)],
    ['answers too late', (_, response) => void setImmediate(() => response.send('late'))],
  ])('that %s leaves the usual refusal', async (_, onRefusal) => {
    const { status, headers, json } = await refusalWith(onRefusal);
    expect(status).toBe(429);
    expect(headers).toMatchObject({ 'retry-after': '86400', 'content-type': 'application/json' });
    expect(json().error.limit).toBe('default');
  });

  test('may render a page', async () => {
    const refusal = await refusalWith((_, response) => response.render('page.txt'));
    expect(refusal).toMatchObject({ status: 429, text: 'rendered' });
  });
});

test('a name that is a function throws at once', () => {
  for (const make of [rateLimit, createLimiter])
    expect(() => make({ rate, name: () => 'x' })).toThrow(/name must be a string/);
});

test('a request after close gets a 503', async () => {
  const limit = rateLimit({ rate });
  const url = await serve(express().use(limit));
  await limit.close();
  expect(await call(url)).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
});

test("rateLimitHeaders gives a decision's headers", () => {
  const limiter = createLimiter({ rate, plans: { staff: 'unlimited' }, clock: () => 1e12 });
  expect(rateLimitHeaders(limiter.consume('a'))).toEqual({
    'x-ratelimit-limit': '1',
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset': '1000086400',
  });
  expect(rateLimitHeaders(limiter.consume('a'), 'draft-11')).toEqual({
    'ratelimit-policy': '"default";q=1;w=86400',
    ratelimit: '"default";r=0;t=86400',
    'retry-after': '86400',
  });
  expect(rateLimitHeaders(limiter.consume('a', { cost: 2 }), 'none'), 'never fits').toEqual({});
  expect(rateLimitHeaders(limiter.consume('a', { plan: 'staff' })), 'unlimited').toEqual({});
});
