import 'reflect-metadata';
import {
  Controller,
  ForbiddenException,
  Get,
  Module,
  Req,
  UnauthorizedException,
  UseGuards,
} from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { describe, expect, onTestFinished, test } from 'vitest';
import { RateLimit, rateLimit, SkipRateLimit } from '../../src/nest.ts';
import { loadPolicy } from '../../src/policy.ts';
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
  async function appWith(guards, providers = []) {
    class Items {
      list(request) {
        return { remaining: request.rateLimit.remaining };
      }
    }
    Req()(Items.prototype, 'list', 0);
    Get()(Items.prototype, 'list', Object.getOwnPropertyDescriptor(Items.prototype, 'list'));
    UseGuards(...guards)(Items);
    Controller()(Items);
    class App {}
    Module({ controllers: [Items], providers })(App);
    const app = await NestFactory.create(App, new Adapter(), { logger: false });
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
        Object.defineProperty(method.value, 'name', { value: name });
        for (const each of [Get(name), decorator]) each?.(Routes.prototype, name, method);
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
