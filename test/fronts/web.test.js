import { expect, test } from 'vitest';
import { withRateLimit } from '../../src/web.ts';
import { ROOT } from '../support/files.js';
import { repeat } from '../support/limits.js';
import { run } from '../support/processes.js';

const key = () => 'k';
const request = (init) => new Request('http://a.test/', init);

test("the handler and address get the server's arguments, and the request has the decision", async () => {
  const handler = withRateLimit(
    { rate: '1/h', address: (_, { ip }) => ip },
    ({ rateLimit }, { ip }) => new Response(`${ip} ${rateLimit.remaining}`),
  );
  const ips = ['192.0.2.1', '192.0.2.1', '192.0.2.2'];
  const [first, refusal, other] = await repeat(3, (i) => handler(request(), { ip: ips[i] }));
  expect([await first.text(), first.headers.get('x-ratelimit-limit')]).toEqual([
    '192.0.2.1 0',
    '1',
  ]);
  expect([refusal.status, (await refusal.json()).error.code, other.status]).toEqual([
    429,
    'RATE_LIMIT_EXCEEDED',
    200,
  ]);
  await expect(handler(request(), {})).rejects.toThrow(/cannot tell the caller's address/);
});

test('with neither an address nor a key it throws at once', () => {
  expect(() => withRateLimit({ rate: '1/h' }, () => {})).toThrow(/give the option address/);
});

test("responses that cannot be changed gain the headers too, onRefusal's among them", async () => {
  const redirect = () => Response.redirect('http://b.test/');
  const handler = withRateLimit({ rate: '1/h', key, onRefusal: redirect }, redirect);
  const answers = await repeat(2, () => handler(request()));
  expect(
    answers.map(({ status, headers }) => [
      status,
      headers.get('x-ratelimit-limit'),
      headers.has('retry-after'),
    ]),
  ).toEqual([
    [302, '1', false],
    [302, '1', true],
  ]);
});

test('an onRefusal that gives nothing leaves the usual answer', async () => {
  const handler = withRateLimit({ rate: '1/h', key, onRefusal() {} }, () => new Response());
  expect(await repeat(2, async () => (await handler(request())).status)).toEqual([200, 429]);
});

test('it settles, and holds a slot until the body is read or the handler throws', async () => {
  const limits = {
    busy: { algorithm: 'concurrency', max: 1 },
    points: { rate: '100/day', settle: 'header:x-cost' },
  };
  const handler = withRateLimit({ limits, key }, (_, fails) => {
    if (fails) throw new Error('broken');
    return new Response('ok', { headers: { 'x-cost': '40' } });
  });
  await expect(handler(request(), true)).rejects.toThrow('broken');
  const unread = await handler(request());
  expect([unread.status, (await handler(request())).status]).toEqual([200, 429]);
  await unread.text();
  await expect
    .poll(() => handler.limiter.peek('k', { cost: 0 }).limits)
    .toMatchObject({ busy: { remaining: 1 }, points: { remaining: 59 } });
});

test("a fair queue's seat is held until the body is read, unless that is an endless stream", async () => {
  const respond = (_, type = 'text/plain') =>
    new Response('ok', { headers: { 'content-type': type } });
  const handler = withRateLimit({ algorithm: 'fair-queue', max: 1, maxWait: '1min', key }, respond);
  await handler(request(), 'text/event-stream');
  const unread = await handler(request());
  const hangUp = new AbortController();
  const [leaving, staying] = [handler(request({ signal: hangUp.signal })), handler(request())];
  hangUp.abort();
  expect((await leaving).status).toBe(499);
  await unread.text();
  expect((await staying).status).toBe(200);
});

test('a queued caller who leaves never reaches the handler', async () => {
  const handler = withRateLimit({ rate: '1/h', queue: 1, key }, () => new Response());
  await handler(request());
  const hangUp = new AbortController();
  const queued = handler(request({ signal: hangUp.signal }));
  hangUp.abort();
  expect((await queued).status).toBe(499);
});

test('the portable entry points load nothing of Node, and set up with no timer or random number', async () => {
  const hook = `export function resolve(name, context, next) {
    const conditions = context.conditions.filter((each) => each !== 'node');
    return next(name, { ...context, conditions }).then((found) => {
      if (found.url.startsWith('node:')) throw new Error(context.parentURL + ' imports ' + name);
      return found;
    });
  }`;
  const script = `
    (await import('node:module')).register('data:text/javascript,' + ${JSON.stringify(encodeURIComponent(hook))});
    const forbidden = () => { throw new Error('not at load') };
    globalThis.setTimeout = globalThis.setInterval = Math.random = crypto.getRandomValues = crypto.randomUUID = forbidden;
    const options = { rate: '1/h', ban: '1h' };
    (await import('weirgate')).createLimiter(options);
    (await import('weirgate/hono')).rateLimit(options);
    (await import('weirgate/web')).withRateLimit({ ...options, key: () => 'k' }, () => {});`;
  expect(
    await run(process.execPath, ['--input-type=module', '-e', script], { cwd: ROOT }),
  ).toMatchObject({ code: 0, stderr: '' });
});
