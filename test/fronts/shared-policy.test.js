// One policy for the gateway and the application.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadPolicy as loadForServer } from '../../src/config/load.ts';
import { rateLimit } from '../../src/express.ts';
import { rateLimit as fastifyLimit } from '../../src/fastify.ts';
import { rateLimit as honoLimit } from '../../src/hono.ts';
import { memoryStore } from '../../src/index.ts';
import { loadPolicy } from '../../src/policy.ts';
import { withRateLimit } from '../../src/web.ts';
import { policyFile, ROOT, tempFolder } from '../support/files.js';
import { startGateway } from '../support/gateway.js';
import { startUpstream, statusesOf } from '../support/http.js';
import { weirgate } from '../support/processes.js';

const MASTODON = join(ROOT, 'examples/mastodon/policy.yaml');
const FORM = 'application/x-www-form-urlencoded';
const SHARED = { upstream: 'http://127.0.0.1:3000', store: 'redis://127.0.0.1:6379' };
const rate = '1/day';
const identify = ({ headers }) => ({ consumer: headers['x-user'], plan: headers['x-plan'] });
const as = (user, plan = '') => ({ headers: { 'x-user': user, 'x-plan': plan } });
const post = (body, type = 'application/json', path = '/') => ({
  path,
  method: 'POST',
  headers: { 'content-type': type },
  body: typeof body === 'string' ? body : JSON.stringify(body),
});
const namesIn = ({ rules }) => rules.map(({ limit }) => limit.name);

function quietWarnings() {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  return warn;
}

async function appWith(
  source,
  options,
  parsers = [express.json(), express.urlencoded({ extended: true })],
) {
  const limit = rateLimit({ policy: await loadPolicy(source), ...options });
  onTestFinished(() => limit.close());
  const { url } = await startUpstream(express().use(...parsers, limit, (_, res) => res.end()));
  return { ask: (...calls) => statusesOf(url, ...calls), limiter: limit.limiter };
}

test("Mastodon's rules go by user id and by e-mail address", async () => {
  const { ask } = await appWith(MASTODON, { identify, store: memoryStore(), clock: () => 1e12 });
  const upload = (user) => ({ ...as(user), method: 'POST', path: '/api/v2/media' });
  const uploads = await ask(...Array(31).fill(upload('7')), upload('8'));
  expect(uploads).toEqual([...Array(30).fill(200), 429, 200]);
  const reset = (email) => post(`user[email]=${email}`, FORM, '/auth/password');
  const resets = await ask(...Array(5).fill(reset('a@b.c')), reset('+A@b.c'), reset('d@b.c'));
  expect(resets).toEqual([200, 200, 200, 200, 200, 429, 200]);
});

test('a plain object as the policy is an error that names loadPolicy', () => {
  expect(() => rateLimit({ policy: { limits: { a: { rate } } } })).toThrow(/loadPolicy/);
});

describe('at: app', () => {
  const limits = { edge: { rate }, user: { rate, at: 'app' } };

  test('is left out by a gateway, even if no limit is left', async () => {
    const upstream = await startUpstream();
    const { url } = await startGateway({ upstream: upstream.url, limits: { user: limits.user } });
    expect(await statusesOf(url, '/', '/')).toEqual([200, 200]);
  });

  test.each([
    [SHARED, ['user']],
    [{ store: SHARED.store, forwardAuth: 'nginx' }, ['user']],
    [{ store: SHARED.store, extProc: 9001 }, ['user']],
    [{ store: SHARED.store }, ['edge', 'user']],
    [{ upstream: SHARED.upstream, admin: 'anything', state: 'here' }, ['edge', 'user']],
  ])('beside %j, a middleware takes %j', async (settings, names) => {
    expect(namesIn((await loadPolicy({ ...settings, limits })).settings)).toEqual(names);
  });

  test('is required of a file that a gateway shares', async () => {
    const loading = loadPolicy({ ...SHARED, limits: { edge: { rate } } });
    await expect(loading).rejects.toThrow(/^policy.limits: .* twice: .* at: app/);
  });

  test('is checked for what a middleware can do, and not for what forward auth can', async () => {
    const load = (limit) =>
      loadForServer(
        policyFile(`forwardAuth: nginx\nlimits: { a: { at: app, rate: 9/s, ${limit} } }`),
      );
    expect(namesIn(await load('by: body:email'))).toEqual([]);
    await expect(load('tokens: total')).rejects.toThrow(/a middleware never reads/);
  });

  test("leaves the gateway's customers to it, and counts it as a hop", async () => {
    const policy = { ...SHARED, unknownCallers: 'refuse', trustedProxies: 1, limits };
    const { ask } = await appWith(policy, { store: memoryStore() });
    const from = (client) => ({ headers: { 'x-forwarded-for': `${client}, 10.0.0.1` } });
    const statuses = await ask(from('192.0.2.1'), from('192.0.2.2'), from('192.0.2.1'));
    expect(statuses).toEqual([200, 200, 429]);
  });

  test('is named by the tools, and --at app chooses it', async () => {
    const cwd = tempFolder({
      'cases.yaml': `cases: [{ name: media, steps: [{ request: POST /api/v1/media, as: { consumer: a }, repeat: 31, expect: { admitted: 30, limit: media } }] }]`,
      'access.log':
        '192.0.2.1 - - [01/Jan/2030:00:00:00 +0000] "POST /auth/sign_in HTTP/1.1" 200 1\n',
    });
    const [check, explain, cases, replay] = await Promise.all(
      [
        ['check', MASTODON],
        ['explain', MASTODON, '/api/a', '--at', 'app', '--as', 'ann'],
        ['test', MASTODON, 'cases.yaml', '--at', 'app'],
        ['replay', MASTODON, 'access.log'],
      ].map((args) => weirgate(args, { cwd })),
    );
    expect(check.stdout).toContain('2 limits, 1 upstream, and 4 limits left to the app');
    expect(explain.stdout).toMatch(/Left out: logins-by-address.*api: applies.*key: =?ann/s);
    expect(cases.stdout, cases.stderr).toContain('1 case, 0 failed');
    expect(replay).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^Left out: api, media/),
    });
  });
});

describe('identify', () => {
  const limits = {
    user: { rate, by: 'consumer', plans: { pro: { rate: '2/day' }, staff: 'unlimited' } },
  };

  test('gives plans, of which none lifts a block', async () => {
    const { ask, limiter } = await appWith({ limits }, { identify: async (req) => identify(req) });
    expect(await ask(as('a', 'Pro'), as('a', 'pro'), as('a', 'pro'))).toEqual([200, 200, 429]);
    limiter.block('b', '1h');
    expect(await ask(as('b', 'staff'), as('c', 'staff'), as('c', 'staff'))).toEqual([
      429, 200, 200,
    ]);
  });

  test('makes a caller known, skipped or not, but not by a plan alone', async () => {
    const policy = { limits, unknownCallers: 'refuse' };
    const { ask } = await appWith(policy, { identify, skip: () => true });
    expect(await ask(as('a'), as('a'), as('', 'pro'))).toEqual([200, 200, 401]);
    await expect(appWith(policy)).rejects.toThrow(/would refuse every caller/);
  });

  test.each(['ann', { user: 'ann' }, { consumer: {} }])(
    'that gives %j is an error',
    async (given) => {
      const { ask } = await appWith({ limits }, { identify: () => given });
      expect(await ask('/')).toEqual([500]);
    },
  );
});

describe('body:FIELD', () => {
  const policy = { limits: { email: { rate, by: 'body:user.email', match: { path: '/' } } } };
  const of = (email) => ({ user: { email } });

  test('reads lists and batches', async () => {
    const { ask } = await appWith(policy);
    const bodies = [of(['a', ['b']]), of('b'), [of('c'), of('d')], of('d'), [of('e'), of('e')]];
    expect(await ask(...bodies.map((body) => post(body)))).toEqual([200, 429, 200, 429, 403]);
  });

  test('refuses a body that nothing has parsed, where a limit needs it', async () => {
    const warn = quietWarnings();
    const asExpress4 = (request, _, next) => next(void Object.assign(request, { body: {} }));
    for (const parsers of [[], [asExpress4]]) {
      const { ask } = await appWith(policy, {}, parsers);
      const statuses = await ask(post(of('a')), post(of('a'), undefined, '/other'), '/');
      expect(statuses).toEqual([400, 200, 200]);
    }
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/after the body's parser/)]]);
  });

  test('reads one that was kept as bytes', async () => {
    const { ask } = await appWith(policy, {}, [express.raw({ type: '*/*' })]);
    const calls = [
      post(of('a'), 'text/plain'),
      post('user[email]=a', FORM),
      post('{'),
      post(of('b')),
    ];
    expect(await ask(...calls)).toEqual([200, 429, 400, 200]);
  });

  test.each(['formData', 'parseBody'])('reads a form after Hono has, with %s', async (verb) => {
    const limit = honoLimit({ policy: await loadPolicy(policy), address: () => '192.0.2.1' });
    const parse = (context, next) => context.req[verb]().then(next);
    const hono = new Hono().post('/', parse, limit, (context) => context.text(''));
    const ask = async (email) =>
      (await hono.request('/', post(`user[email]=${email}`, FORM))).status;
    expect([await ask('a'), await ask('b'), await ask('a')]).toEqual([200, 200, 429]);
  });

  test('works in Fastify, Hono and a web handler, which can still read it', async () => {
    const options = { policy: await loadPolicy({ ...policy, maxBody: '1KiB' }) };
    const address = () => '192.0.2.1';
    const fastify = Fastify().addHook('preHandler', fastifyLimit(options));
    fastify.post('/', (request) => request.body);
    const hono = new Hono().use(honoLimit({ ...options, address }));
    hono.post('/', async (context) => context.json(await context.req.json()));
    const web = withRateLimit({ ...options, address }, async (req) =>
      Response.json(await req.json()),
    );
    const viaFetch = (handler) => async (email) =>
      (await handler(new Request('http://a.test/', post(of(email))))).status;
    const viaInject = async (email) => (await fastify.inject(post(of(email)))).statusCode;
    for (const ask of [viaInject, viaFetch(hono.fetch), viaFetch(web)])
      expect([await ask('a'), await ask('a'), await ask('b')]).toEqual([200, 429, 200]);
    expect(await viaFetch(web)('a'.repeat(2000))).toBe(413);
  });
});

test('a changed file is reloaded with its usage, and a broken one is reported', async () => {
  const warn = quietWarnings();
  const text =
    'limits:\n  a: { rate: 1/day, match: { path: /a } }\n  slots: { max: 1, algorithm: concurrency, match: { path: /s } }';
  const [file, other] = [policyFile(text), policyFile(text)];
  const [changed, broken] = [await appWith(file), await appWith(other)];
  expect([...(await changed.ask('/a')), ...(await broken.ask('/a'))]).toEqual([200, 200]);
  const held = changed.limiter.consume({ a: '192.0.2.1', slots: '127.0.0.1' });

  writeFileSync(file, `${text}\n  b: { rate: 0/day, match: { path: /b } }`);
  writeFileSync(other, 'limits: 7');
  await expect.poll(() => changed.ask('/b')).toEqual([403]);
  expect(await changed.ask('/a', '/s'), 'usage is kept').toEqual([429, 429]);
  changed.limiter.release(held);
  expect(await changed.ask('/s'), 'a slot from before the reload is freed').toEqual([200]);
  expect(changed.limiter.peek('192.0.2.2').limitedBy).toBe('b');
  await expect.poll(() => warn.mock.calls.join()).toMatch(/running policy stays:\n.*:1: limits/);
  expect(await broken.ask('/a')).toEqual([429]);
});
