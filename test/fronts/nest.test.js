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
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/nest.ts';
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
