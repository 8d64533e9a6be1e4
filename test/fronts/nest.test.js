import 'reflect-metadata';
import { writeFileSync } from 'node:fs';
import {
  Controller,
  ForbiddenException,
  Get,
  Module,
  Post,
  Req,
  Scope,
  UnauthorizedException,
  UseGuards,
} from '@nestjs/common';
import { APP_GUARD, NestFactory, RouterModule } from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { settingOf } from '../../src/fronts/middleware/nest-decorators.ts';
import { memoryStore } from '../../src/index.ts';
import { RateLimit, rateLimit, SkipRateLimit } from '../../src/nest.ts';
import { loadPolicy } from '../../src/policy.ts';
import { policyFile } from '../support/files.js';
import { call, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';

const authenticate = {
  async canActivate(context) {
    const request = context.switchToHttp().getRequest();
    if (!request.headers.user) throw new UnauthorizedException();
    request.user = { id: request.headers.user, plan: request.headers.plan };
    return true;
  },
};

const as = (user, plan = 'free') => ({ headers: { user, plan } });
const key = ({ user }) => user.id;

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('NestJS on %s', (_, Adapter) => {
  /** Decorators are called by hand, as this is JavaScript. */
  async function appWith(guards, providers = [], route = Get(), adapter = new Adapter()) {
    class Items {
      list(request) {
        return { remaining: request.rateLimit.remaining };
      }
    }
    Req()(Items.prototype, 'list', 0);
    route(Items.prototype, 'list', Object.getOwnPropertyDescriptor(Items.prototype, 'list'));
    UseGuards(...guards)(Items);
    Controller()(Items);
    class App {}
    Module({ controllers: [Items], providers })(App);
    const app = await NestFactory.create(App, adapter, { logger: false });
    onTestFinished(() => app.close());
    await app.listen(0, '127.0.0.1');
    return { app, url: await app.getUrl() };
  }

  /** Each controller has a decorator or none, and a route for each of its methods' decorators. */
  async function urlWith(guards, described) {
    const controllers = Object.entries(described).map(([path, [onClass, methods]]) => {
      class Routes {}
      for (const [name, decorator] of Object.entries(methods)) {
        Object.assign(Routes.prototype, { [name]: () => 'ok' });
        const method = Object.getOwnPropertyDescriptor(Routes.prototype, name);
        // A decorator that wraps methods leaves them all with one name.
        Object.defineProperty(method.value, 'name', { value: 'wrapper' });
        for (const each of [Get(name), decorator].flat()) each?.(Routes.prototype, name, method);
      }
      for (const each of [Controller(path), onClass]) each?.(Routes);
      return Routes;
    });
    class App {}
    Module({ controllers })(App);
    const app = await NestFactory.create(App, new Adapter(), { logger: false });
    onTestFinished(() => app.close());
    await app.useGlobalGuards(...guards).listen(0, '127.0.0.1');
    return app.getUrl();
  }

  test('decorators lift or change the limit, and a method’s outranks its class’s', async () => {
    const url = await urlWith([rateLimit({ rate: '1/day' })], {
      plain: [null, { a: null, free: SkipRateLimit(), two: RateLimit({ rate: '2/day' }) }],
      open: [SkipRateLimit(), { a: null, kept: SkipRateLimit(false) }],
      own: [RateLimit({ rate: '2/day' }), { a: null, b: null, free: SkipRateLimit() }],
    });
    const thrice = async (path) => (await statusesOf(url, path, path, path)).join(' ');
    expect(await thrice('/plain/a')).toBe('200 429 429');
    expect(await thrice('/plain/two')).toBe('200 200 429');
    expect(await thrice('/own/a')).toBe('200 200 429');
    for (const path of ['/plain/free', '/open/a', '/own/free'])
      expect(await thrice(path)).toBe('200 200 200');
    expect(await statusesOf(url, '/open/kept', '/own/b')).toEqual([429, 429]);
  });

  test('a decorator may name one guard of several', async () => {
    const guards = [rateLimit({ name: 'x', rate: '1/day' }), rateLimit({ rate: '4/day' })];
    const url = await urlWith(guards, {
      c: [null, { a: SkipRateLimit('x'), b: RateLimit({ guard: 'x', rate: '9/day' }) }],
    });
    expect(await statusesOf(url, '/c/a', '/c/a', '/c/b', '/c/b', '/c/a', '/c/b')).toEqual([
      200, 200, 200, 200, 429, 429,
    ]);
  });

  test('methods count apart, and keep their limit beside an undone skip', async () => {
    const [one, kept] = [RateLimit({ rate: '1/day' }), SkipRateLimit(false)];
    const url = await urlWith([rateLimit({ rate: '9/day' })], {
      c: [SkipRateLimit(), { a: [one, kept], b: [kept, one] }],
    });
    expect(await statusesOf(url, '/c/a', '/c/a', '/c/b', '/c/b')).toEqual([200, 429, 200, 429]);
  });

  test('a limit for a guard that is not on its route fails it, unless it is skipped', async () => {
    const elsewhere = UseGuards(rateLimit({ name: 'login', rate: '9/day' }));
    const limit = RateLimit({ guard: 'login', rate: '1/day' });
    const url = await urlWith([rateLimit({ name: 'user', rate: '9/day' })], {
      c: [null, { a: limit, b: null, guarded: [limit, elsewhere] }],
      d: [limit, { a: null, skipped: SkipRateLimit() }],
    });
    expect(await statusesOf(url, '/c/guarded', '/c/a', '/c/b')).toEqual([200, 500, 200]);
    expect(await statusesOf(url, '/d/a', '/d/skipped')).toEqual([500, 200]);
  });

  test('a guard that is made for each request fails a repeated one', async () => {
    const useFactory = () => rateLimit({ rate: '1/day' });
    const { url } = await appWith([], [{ provide: APP_GUARD, scope: Scope.REQUEST, useFactory }]);
    expect(await statusesOf(url, '/', '/', '/')).toEqual([200, 200, 500]);
  });

  test('two guards with limits on one store each take a route’s limit', async () => {
    const store = memoryStore();
    const guards = ['a', 'b'].map((name) =>
      rateLimit({ store, limits: { [name]: { rate: '9/s' } } }),
    );
    const url = await urlWith(guards, { c: [null, { a: RateLimit({ rate: '1/day' }) }] });
    expect(await statusesOf(url, '/c/a', '/c/a')).toEqual([200, 429]);
  });

  test('controllers of one name count apart under RouterModule', async () => {
    const routes = ['admin', 'shop'].map((path) => {
      class Users {
        list() {}
      }
      Get()(Users.prototype, 'list', Object.getOwnPropertyDescriptor(Users.prototype, 'list'));
      for (const each of [Controller(), RateLimit({ rate: '1/day' })]) each(Users);
      class Part {}
      Module({ controllers: [Users] })(Part);
      return { path, module: Part };
    });
    class App {}
    Module({ imports: [...routes.map(({ module }) => module), RouterModule.register(routes)] })(
      App,
    );
    const app = await NestFactory.create(App, new Adapter(), { logger: false });
    onTestFinished(() => app.close());
    await app.useGlobalGuards(rateLimit({ rate: '9/day' })).listen(0, '127.0.0.1');
    expect(await statusesOf(await app.getUrl(), '/admin', '/shop', '/shop')).toEqual([
      200, 200, 429,
    ]);
  });

  test('a policy reads the parsed body, and is reloaded', async () => {
    const text = (rate) => `limits: { mail: { rate: ${rate}, by: 'body:email' } }`;
    const file = policyFile(text('1/day'));
    const policy = await loadPolicy(file, { watch: true });
    const guard = rateLimit({ policy });
    onTestFinished(guard.close);
    const { url } = await appWith([guard], [], Post());
    const headers = { 'content-type': 'application/json' };
    const from = (email) => ({ method: 'POST', headers, body: JSON.stringify({ email }) });
    expect(await statusesOf(url, from('a'), from('a'), from('b'))).toEqual([201, 429, 201]);
    writeFileSync(file, text('50/day'));
    const limitNow = async () => (await call(url, '/', from('c'))).headers['x-ratelimit-limit'];
    await vi.waitFor(async () => expect(await limitNow()).toBe('50'), 10_000);
  });

  test.each([
    [false, [200, 429]],
    ['loopback', [200, 200]],
    [true, [500, 500]],
  ])('the guard follows the proxy setting %s', async (trustProxy, expected) => {
    const adapter = Adapter === FastifyAdapter ? new Adapter({ trustProxy }) : new Adapter();
    if (Adapter === ExpressAdapter) adapter.set('trust proxy', trustProxy);
    const { url } = await appWith([rateLimit({ rate: '1/day' })], [], Get(), adapter);
    const from = (address) => ({ headers: { 'x-forwarded-for': address } });
    expect(await statusesOf(url, from('192.0.2.1'), from('192.0.2.2'))).toEqual(expected);
  });

  test('the guard limits the user that the guard before it found', async () => {
    const guard = rateLimit({
      rate: '1/day',
      plans: { pro: { rate: '3/day' } },
      key,
      plan: async ({ user }) => user.plan,
    });
    const { url } = await appWith([authenticate, guard]);
    expect(await statusesOf(url, '/', as('a'), as('b'))).toEqual([401, 200, 200]);
    const refusal = await call(url, '/', as('a'));
    expect([refusal.status, refusal.json().error]).toMatchObject([
      429,
      { code: 'RATE_LIMIT_EXCEEDED', retryAfter: Number(refusal.headers['retry-after']) },
    ]);
    const upgraded = await call(url, '/', as('a', 'pro'));
    expect([upgraded.json(), upgraded.headers['x-ratelimit-limit']]).toEqual([
      { remaining: 1 },
      '3',
    ]);
    guard.limiter.block('c', '1h');
    expect(await statusesOf(url, as('c'))).toEqual([429]);
  });

  test('a policy is told the user, and an onRefusal may only log', async () => {
    const policy = await loadPolicy({ limits: { user: { rate: '1/day', by: 'consumer' } } });
    const identify = ({ user }) => ({ consumer: user.id });
    const { url } = await appWith([authenticate, rateLimit({ policy, identify, onRefusal() {} })]);
    expect(await statusesOf(url, as('a'), as('a'), as('b'))).toEqual([200, 429, 200]);
  });

  test.each([
    [{ refusal: { body: 'Slow down' } }, 429, /^Slow down$/],
    [{ onRefusal: (_, response) => response.send('Later') }, 429, /^Later$/],
    [{ onRefusal: () => Promise.reject(new ForbiddenException('Upgrade')) }, 403, /"Upgrade"/],
  ])('the application gives its own refusal, %#', async (options, status, text) => {
    const { url } = await appWith([authenticate, rateLimit({ rate: '1/day', key, ...options })]);
    const [, refusal] = await repeat(2, () => call(url, '/', as('a')));
    expect(refusal).toMatchObject({
      status,
      text: expect.stringMatching(text),
      headers: { 'retry-after': expect.any(String) },
    });
  });

  test('as a global guard it frees slots, and as a provider it closes with the app', async () => {
    const guard = rateLimit({ algorithm: 'concurrency', max: 1, key });
    const { app, url } = await appWith(
      [],
      [
        { provide: APP_GUARD, useValue: authenticate },
        { provide: APP_GUARD, useFactory: () => guard },
      ],
    );
    expect(await statusesOf(url, as('a'), as('a'), '/')).toEqual([200, 200, 401]);
    await app.close();
    expect(() => guard.limiter.peek('a')).toThrow(/closed/);
  });
});

test.each(['ws', 'rpc', 'graphql'])('a %s call without HTTP fails unless skipped', async (type) => {
  class Events {}
  const context = new ExecutionContextHost([{}, {}, {}], Events, () => {});
  context.setType(type);
  const guard = rateLimit({ rate: '1/day' });
  await expect(guard.canActivate(context)).rejects.toThrow(/@SkipRateLimit\(\) or skipContext/);
  const skipContext = (call) => call.getType() === type;
  expect(await rateLimit({ rate: '1/day', skipContext }).canActivate(context)).toBe(true);
  SkipRateLimit()(Events);
  expect(await guard.canActivate(context)).toBe(true);
});

test('decorators that contradict each other are refused, but a subclass may differ', () => {
  class Base {}
  class Items extends Base {}
  for (const target of [Base, Items]) RateLimit({ rate: '1/s' })(target);
  expect(() => RateLimit({ rate: '9/day' })(Items)).toThrow(/Items has two/);
  expect(() => SkipRateLimit()(Items)).toThrow(/Items has two/);
});

test('a subclass’s limit outranks its base’s skip of one guard', () => {
  class Base {}
  class Items extends Base {}
  class Plain extends Base {}
  SkipRateLimit('user')(Base);
  RateLimit({ rate: '1/s' })(Items);
  const settingIn = (owner) => settingOf(new ExecutionContextHost([], owner, () => {}), 'user')[0];
  expect(settingIn(Items)).toEqual({ rate: '1/s' });
  expect(settingIn(Plain)).toBe(false);
});

test('controllers of one name and path count apart if their versions or hosts differ', () => {
  const places = [{}, { version: '1' }, { version: '2' }, { host: 'a.test' }].map((options) => {
    class Users {}
    Controller({ path: 'users', ...options })(Users);
    return settingOf(new ExecutionContextHost([], Users, () => {}), undefined)[1];
  });
  expect(new Set(places).size).toBe(4);
});
