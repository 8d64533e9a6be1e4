// What no framework changes, tried through Express and the web handler.
import express from 'express';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rateLimit } from '../../src/express.ts';
import { loadPolicy, SetupError } from '../../src/policy.ts';
import { withRateLimit } from '../../src/web.ts';
import { examples } from '../support/docs.js';
import { policyFile } from '../support/files.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { startRedis } from '../support/redis-servers.js';

const rate = '1/day';

/** `ask` sends a request that has these properties, and gives its status. */
function limited(options) {
  const address = ({ ip = '192.0.2.1' }) => ip;
  const handler = withRateLimit({ address, ...options }, () => new Response('ok'));
  onTestFinished(() => handler.close());
  const ask = async ({ init, ...properties } = {}) =>
    (await handler(Object.assign(new Request('http://a.test/', init), properties))).status;
  return {
    ask,
    askAll: (...all) => repeat(all.length, (i) => ask(all[i])),
    limiter: handler.limiter,
  };
}

class ObjectId {
  toString = () => '7';
}

describe('keys', () => {
  test.each([7, 7n, new ObjectId(), { toHexString: () => '7' }])('%o is its text', async (id) => {
    const { askAll, limiter } = limited({ rate, key: ({ id }) => id });
    expect(await askAll({ id }, { id: '7' }, { id: '8' })).toEqual([200, 429, 200]);
    limiter.reset(id);
    expect(await askAll({ id: '7' })).toEqual([200]);
  });

  test('a list of functions has a bucket for each combination, which the verbs reach', async () => {
    const { askAll, limiter } = limited({ rate, key: [({ a }) => a, async ({ b }) => b] });
    const pairs = [
      ['x', 'y'],
      ['x', 'z'],
      ['x|=y', 'z'],
      ['x', 'y|=z'],
      ['x', ['w', 'y']],
    ].map(([a, b]) => ({ a, b }));
    expect(await askAll(...pairs)).toEqual([200, 200, 200, 200, 429]);
    limiter.reset(['x', ['y', 'y|=z']]);
    expect(await askAll(...pairs)).toEqual([200, 429, 429, 200, 429]);
    expect(() => limiter.reset('x')).toThrow(/list of its 2 parts/);
    expect(() => limiter.reset(['x', undefined])).toThrow(/missing or empty/);
  });

  test('the verbs take an address for its network, and keys by name', async () => {
    const { askAll, limiter } = limited({
      limits: { client: { rate: '9/day' }, user: { rate, key: ['ip', () => 'u'] } },
    });
    limiter.block({ client: '2001:db8::1' }, '1h');
    limiter.consume({ client: '192.0.2.1', user: ['::ffff:192.0.2.1', 'u'] });
    expect(await askAll({ ip: '2001:db8::2' }, {}, { ip: '192.0.2.2' })).toEqual([429, 429, 200]);
    expect(() => limiter.reset('192.0.2.1')).toThrow(/a key for each limit/);
    expect(() => limiter.reset({ client: 'alice' })).toThrow(/IP address/);
  });

  test('a function that limits share is asked once, and not for a skipped request', async () => {
    const key = vi.fn(() => 'k');
    const { askAll, limiter } = limited({
      limits: { a: { rate }, b: { rate } },
      key,
      skip: ({ skip }) => skip,
    });
    expect(await askAll({}, { skip: 1 }, { skip: 0 })).toEqual([200, 200, 429]);
    expect(key).toHaveBeenCalledTimes(2);
    expect(limiter.peek('k').limits).toMatchObject({ a: { remaining: 0 }, b: { remaining: 0 } });
  });

  test('no plan lifts a block', async () => {
    const { askAll, limiter } = limited({
      rate,
      plans: { staff: 'unlimited' },
      plan: () => 'staff',
      key: ({ id }) => id,
    });
    limiter.block('a', '1h');
    expect(await askAll({ id: 'a' }, { id: 'b' }, { id: 'b' })).toEqual([429, 200, 200]);
  });
});

test('clock drives a middleware', async () => {
  let now = 1e12;
  const { ask } = limited({ rate, clock: () => now });
  expect([await ask(), await ask()]).toEqual([200, 429]);
  now += 86_400_000;
  expect(await ask()).toBe(200);
});

test('a synchronous set-up calls next at once', async () => {
  const limit = rateLimit({
    rate,
    plans: { pro: {} },
    plan: () => 'pro',
    key: () => 1,
    cost: () => 1,
    skip: () => false,
  });
  const { url } = await startUpstream((request, response) => {
    const next = vi.fn();
    limit(request, response, next);
    response.end(JSON.stringify(next.mock.calls));
  });
  expect((await call(url)).json()).toEqual([[]]);
});

test('after the head was sent it decides, and sets no headers', async () => {
  const flush = (_, response, next) => next(response.flushHeaders());
  const limit = rateLimit({ rate, refundOn: 404, onRefusal: (_, response) => response.json({}) });
  const { url } = await startUpstream(
    express().use(flush, limit, (_, response) => response.end('ok')),
  );
  const answers = await repeat(2, () => call(url));
  expect(answers.map(({ text, headers }) => [text, headers['x-ratelimit-limit']])).toEqual([
    ['ok', undefined],
    ['', undefined],
  ]);
});

test.each([[{ 'X-Cost': 30 }], [['X-Cost', 30]], [[['X-Cost', 30]]]])(
  'writeHead with %j settles',
  async (head) => {
    const limit = rateLimit({ rate: '100/day', settle: 'header:x-cost', headers: 'none' });
    const { url } = await startUpstream((request, response) =>
      limit(request, response, () => response.writeHead(200, 'Fine', head).end()),
    );
    await call(url);
    expect(limit.limiter.peek('127.0.0.1', { cost: 0 }).remaining).toBe(70);
  },
);

test.each([
  [{ plans: { pro: {} } }, /plans needs plan/],
  [{ key: [] }, /at least one/],
  [{ key: 'user' }, /key must be a function/],
  [{ skip: true }, /skip must be a function/],
  [{ onRefusal: 'slow down' }, /onRefusal must be a function/],
  [{ refusal: { status: 200 } }, /refusal: must be a whole number from 400/],
  [{ refusal: { body: '{retry_after}' } }, /is not one of \{retryAfter\}/],
  [{ refusal: { headers: { a: 'b\r\nc: d' } } }, /one line/],
  [{ refusal: { message: '' } }, /"message" is not one of/],
  [{ policy: 'policy.yaml' }, /await loadPolicy/],
])('%j throws at once', (options, message) => {
  expect(() => rateLimit({ rate, ...options })).toThrow(message);
});

describe('a policy file', () => {
  test('is matched on the whole path under a mounted router', async () => {
    const policy = await loadPolicy(
      policyFile('limits: { a: { rate: 1/day, match: { path: /api/a } } }'),
    );
    const { url } = await startUpstream(
      express().use('/api', rateLimit({ policy }), (_, response) => response.end()),
    );
    expect(await statusesOf(url, '/api/a', '/api/A/', '/api/b')).toEqual([200, 429, 200]);
    expect(() => rateLimit({ policy, key: () => 'k' })).toThrow(/"key" cannot stand beside policy/);
  });

  test('applies to a path that the application has rewritten', async () => {
    const policy = await loadPolicy(
      policyFile('limits: { a: { rate: 1/day, match: { path: /a } } }'),
    );
    const withoutLanguage = (request, _, next) => {
      request.url = request.url.replace('/en', '');
      next();
    };
    const { url } = await startUpstream(
      express().use(withoutLanguage, rateLimit({ policy }), (_, response) => response.end()),
    );
    expect(await statusesOf(url, '/a', '/en/a', '/en/b')).toEqual([200, 429, 200]);
  });

  test('still refuses an unknown caller whom skip spares the limits', async () => {
    const text = `unknownCallers: refuse
consumers: { a: { keys: ["sha256:${'a'.repeat(64)}"] } }
limits: { a: { rate: 1/day } }`;
    const { askAll } = limited({ policy: await loadPolicy(policyFile(text)), skip: () => true });
    expect(await askAll({}, {})).toEqual([401, 401]);
  });

  test('has its keys blocked in the spelling that a request has', async () => {
    const text = 'limits: { a: { rate: 9/day, by: [header:Authorization, host, path] } }';
    const { ask, limiter } = limited({ policy: await loadPolicy(policyFile(text)) });
    limiter.block(['Bearer abc', 'A.test:80', '//'], '1h');
    expect(await ask({ init: { headers: { authorization: 'Bearer abc' } } })).toBe(429);
  });

  test('uses its store, and the verbs take the values of its keys', async () => {
    const { url } = await forThisTest(startRedis());
    const policy = await loadPolicy(
      policyFile(`
store: { url: "${url}", timeout: ${PATIENT} }
limits: { a: { rate: 1/day, by: [ip, header:X-User] } }`),
    );
    const [first, second] = [limited({ policy }), limited({ policy })];
    const alice = { init: { headers: { 'x-user': 'alice' } } };
    expect([await first.ask(alice), await second.ask(alice)]).toEqual([200, 429]);
    await second.limiter.reset(['192.0.2.1', 'alice']);
    expect(await second.ask(alice)).toBe(200);
  });

  test('is an error, by line, where a middleware cannot do what it says', async () => {
    const file = policyFile(`limits:
  a: { rate: 9/month, algorithm: fixed-window, by: tenant, overage: unlimited }
  b: { rate: 9/month, algorithm: fixed-window, by: tenant, notifyAt: 80% }
  c: { rate: 9000/s, tokens: total }
  d: { rate: 1/s, settle: body:cost }
admin: { listen: 127.0.0.1:9090 }
state: here
decisionLog: all
unknownCallers: refuse`);
    const error = await loadPolicy(file).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(SetupError);
    expect(error.message.match(/(?<=policy.yaml:)\d+(?=.*middleware)/g).join('')).toBe('2345');
  });
});

test("the docs' login has a lock-out that grows, and that a success lifts", async () => {
  const { code } = examples('js').find((example) => example.code.includes('checkPassword'));
  expect(code.trim().split('\n').length).toBeLessThan(20);
  const build = new Function(
    'express',
    'rateLimit',
    'checkPassword',
    `${code.replace(/^import .*/gm, '')}; return app;`,
  );
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  const { url } = await startUpstream(
    build(express, rateLimit, async (_, password) => password === 'right'),
  );
  const login = (username, password) =>
    call(url, '/login', {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ username, password }),
    });
  async function lockOut() {
    const answers = await repeat(6, () => login('Alice', 'wrong'));
    expect(answers.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401, 429]);
    const seconds = Number(answers[5].headers['retry-after']);
    vi.advanceTimersByTime(seconds * 1000 - 1000);
    expect((await login('alice ', 'right')).status).toBe(429);
    expect((await login('bob', 'right')).status).toBe(204);
    vi.advanceTimersByTime(1000);
    return seconds / 60;
  }
  expect(await repeat(3, lockOut)).toEqual([15, 30, 60]);
  expect((await login('alice', 'right')).status).toBe(204);
  expect(await lockOut()).toBe(15);
});
