import 'reflect-metadata';
import { Controller, Get, Module } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { RateLimit, rateLimit, SkipRateLimit } from 'weirgate/nest';

@Controller()
class Health {
  @SkipRateLimit()
  @Get('health')
  check(): string {
    return 'ok';
  }
}

@Resolver()
class Words {
  @Query(() => String, { nullable: true })
  hello(): string {
    return 'hello';
  }

  @RateLimit({ rate: '2/h' })
  @Query(() => String, { nullable: true })
  search(): string {
    return 'found';
  }
}

@Module({
  imports: [GraphQLModule.forRoot({ driver: MercuriusDriver, autoSchemaFile: true })],
  controllers: [Health],
  providers: [Words, { provide: APP_GUARD, useFactory: () => rateLimit({ rate: '1/h' }) }],
})
class App {}

NestFactory.create(App, new FastifyAdapter(), { logger: ['error'] }).then(async (app) => {
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  const check = async () => (await fetch(`${url}/health`)).status;
  const health = [await check(), await check()];
  const response = await fetch(`${url}/graphql`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ query: '{ a: hello b: hello c: search d: search }' }),
  });
  const { status, headers } = response;
  const body: unknown = await response.json();
  console.log(JSON.stringify({ health, status, retryAfter: headers.get('retry-after'), body }));
  await app.close();
});
