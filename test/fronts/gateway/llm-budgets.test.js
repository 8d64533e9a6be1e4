// Calls that ask for far more output than they are likely to write.
import { once } from 'node:events';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { atOnce, forThisTest, PATIENT } from '../../support/fleet.js';
import { budget, messages, setUp } from '../../support/llm.js';
import { answerTo, provider } from '../../support/provider.js';
import { startRedis } from '../../support/redis-servers.js';

const prices = { m: { input: 3, output: 15 } };
const money = (rate, more) => ({
  money: { rate, algorithm: 'fixed-window', by: 'tenant', ...more },
});
const HUGE = { model: 'm', messages, max_tokens: 128_000 };

/** A provider that answers nothing until it is told to. */
function heldProvider() {
  const { promise, resolve } = promiseWithResolve();
  return Object.assign((request, response) => promise.then(() => provider(request, response)), {
    release: resolve,
  });
}

function promiseWithResolve() {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Streams `words` words to each call, ten at a time, once `together` calls have come. It counts what it has written. */
function talker(words, together) {
  const all = promiseWithResolve();
  const talk = async (request, response) => {
    const answer = answerTo(request.url, await json(request), {
      words: Array(words).fill(' word'),
      input: 0,
      output: words,
    });
    if (++talk.calls === together) all.resolve();
    await all.promise;
    response.setHeader('content-type', 'text/event-stream');
    for (let at = 0; at < answer.length && !response.destroyed; at += 10) {
      response.write(answer.slice(at, at + 10).join(''));
      talk.written += 10;
      await sleep(1);
    }
    response.end();
  };
  return Object.assign(talk, { calls: 0, written: 0 });
}

test.each([true, false])(
  'twenty of them wait for nothing under 200000/min, with stream: %s',
  async (stream) => {
    const upstream = heldProvider();
    const gateway = await setUp(
      { pace: { rate: '200000/min', by: 'tenant', tokens: 'total' }, ...money('$500/month') },
      upstream,
      { prices },
    );
    const calls = atOnce(20, () => gateway.post('/v1/messages', { ...HUGE, stream }));
    await expect.poll(() => gateway.upstream.requests).toHaveLength(20);
    upstream.release();
    expect((await calls).map(({ status }) => status)).toEqual(Array(20).fill(200));
  },
);

test('one that is not streamed holds its whole cap, if that is a small part of the budget', async () => {
  const gateway = await setUp(money('$1000/month'), heldProvider(), { prices });
  gateway.begin('/v1/messages', { model: 'm', max_tokens: 128_000 });
  await expect.poll(gateway.spent).toEqual({ money: 128_000 * 15 });
});

test('a call that only reservations keep out is told to try again soon', async () => {
  const upstream = heldProvider();
  const gateway = await setUp(money('$0.02/month'), upstream, { prices });
  const first = gateway.post('/v1/messages', HUGE);
  await expect.poll(() => gateway.upstream.requests).toHaveLength(1);
  const { status, headers } = await gateway.post('/v1/messages', HUGE);
  expect([status, headers['retry-after'], headers['x-should-retry']]).toEqual([
    429,
    '5',
    undefined,
  ]);
  upstream.release();
  await first;
  expect((await gateway.post('/v1/messages', HUGE)).status).toBe(200);
});

test('endless streams on two gateways pass a budget by one answer on each, and those that are cut are told', async () => {
  const [CALLS, WORDS, BUDGET] = [20, 4000, 30_000];
  const redis = await forThisTest(startRedis());
  const upstream = talker(WORDS, CALLS);
  const store = { url: redis.url, timeout: PATIENT };
  const gateways = await atOnce(2, () =>
    setUp(money(`$${(BUDGET * 15) / 1e6}/month`), upstream, { prices, store }),
  );
  const options = (i) => ({ baseURL: gateways[i % 2].url, apiKey: 'ann-key', maxRetries: 0 });
  const streams = [
    (i) => new Anthropic(options(i)).messages.create({ ...HUGE, stream: true }),
    (i) => new OpenAI(options(i)).chat.completions.create({ ...HUGE, stream: true }),
    (i) => new OpenAI(options(i)).responses.create({ model: 'm', input: 'Hi', stream: true }),
  ];
  let read = 0;
  const endings = await atOnce(CALLS, async (i) => {
    try {
      for await (const _ of await streams[i % 3](i)) read++;
      return 'whole';
    } catch ({ message }) {
      return /cut short, as the limit money/.test(message) ? 'told' : message;
    }
  });
  expect(new Set(endings)).toEqual(new Set(['whole', 'told']));
  expect(read).toBeLessThan(BUDGET + 2 * WORDS);
  expect(read).toBeGreaterThan(BUDGET / 2);
});

test('a stream that is alone is never cut, and neither are streams under a pace', async () => {
  const alone = await setUp(money('$0.02/month'), talker(3000, 1), { prices });
  expect((await alone.post('/v1/messages', { ...HUGE, stream: true })).text).toContain(
    'message_stop',
  );

  const paced = await setUp(
    { pace: { rate: '4000/h', by: 'tenant', tokens: 'total' } },
    talker(3000, 2),
  );
  for (const { text } of await atOnce(2, () =>
    paced.post('/v1/messages', { ...HUGE, stream: true }),
  ))
    expect(text).toContain('message_stop');
});

test('streams that show nothing are charged by the time, and a budget ends them with a 429', async () => {
  const gateway = await setUp({ output: budget('output', { burst: 600, cost: 250 }) }, () => {});
  const requests = [1, 2].map(() =>
    gateway.begin('/v1/chat/completions', { messages, stream: true }),
  );
  const [response] = await Promise.race(requests.map((request) => once(request, 'response')));
  expect([response.statusCode, (await json(response)).error.code]).toEqual([
    429,
    'rate_limit_exceeded',
  ]);
});

test('streams are not cut for what calls that are not streamed hold', async () => {
  const [talk, wait] = [talker(3000, 2), heldProvider()];
  const upstream = (request, response) =>
    (request.url.endsWith('messages') ? talk : wait)(request, response);
  const gateway = await setUp(money('$0.75/month'), upstream, { prices });
  const whole = atOnce(47, () =>
    gateway.post('/v1/responses', { model: 'm', max_output_tokens: 128_000 }),
  );
  await expect.poll(() => gateway.upstream.requests).toHaveLength(47);
  for (const { text } of await atOnce(2, () =>
    gateway.post('/v1/messages', { ...HUGE, stream: true }),
  ))
    expect(text).toContain('message_stop');
  wait.release();
  await whole;
});

test('under credits, streams are cut when those run out', async () => {
  const gateway = await setUp(money('$0/month', { overage: 'credits' }), talker(3000, 2), {
    prices,
  });
  await gateway.api('PUT /api/tenants/acme', {});
  await gateway.api('POST /api/tenants/acme/credits', { limit: 'money', amount: '$0.04' });
  const answers = await atOnce(2, () => gateway.post('/v1/messages', { ...HUGE, stream: true }));
  expect(answers.map(({ text }) => text.includes('cut short')).sort()).toEqual([false, true]);
});
