import 'reflect-metadata';
import { type CanActivate, Controller, Get, Module, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { Request } from 'express';
import { rateLimit } from 'weirgate/nest';

type SignedIn = Request & { user: string };

const signIn: CanActivate = {
  canActivate(context) {
    const request = context.switchToHttp().getRequest<SignedIn>();
    request.user = String(request.query.user);
    return true;
  },
};

@Controller()
@UseGuards(signIn, rateLimit<SignedIn>({ rate: '1/h', key: ({ user }) => user }))
class Greetings {
  @Get()
  greet(): string {
    return 'hello';
  }
}

@Module({ controllers: [Greetings] })
class App {}

NestFactory.create(App, { logger: ['error'], forceCloseConnections: true }).then(async (app) => {
  await app.listen(0, '127.0.0.1');
  const as = async (user: string) => (await fetch(`${await app.getUrl()}/?user=${user}`)).status;
  console.log([await as('ann'), await as('ann'), await as('bob')].join(' '));
  await app.close();
});
