// A plain limit takes a shortcut, and `skip` turns that off, so the two ways can be compared.
import express from 'express';
import { expect, onTestFinished, test } from 'vitest';
import { rateLimit } from '../../src/express.ts';
import { call, startUpstream } from '../support/http.js';
import { seededDraws } from '../support/random.js';

const LIMITS = [
  { rate: '3/s', burst: 5 },
  { rate: '4/s', algorithm: 'fixed-window', headers: ['draft-11', 'x-ratelimit'] },
  { rate: '4/s', algorithm: 'sliding-window' },
  { rate: '4/s', algorithm: 'sliding-log' },
  { rate: '500/s', algorithm: 'leaky-bucket', queue: 2 },
];
const USERS = ['', 'a', 'a', 'b', 'a,b', 'x'.repeat(100), 'x'.repeat(5000)];

async function serve(options) {
  const key = ({ headers }) => headers['x-user'].split(',');
  const limit = rateLimit({ ...options, key, trustedProxies: 1 });
  onTestFinished(() => limit.close());
  const app = express().use(limit, ({ rateLimit }, response) => response.json(rateLimit));
  const { url } = await startUpstream(app);
  const ask = async (sent) => {
    const { status, headers, text } = await call(url, '/', { headers: sent });
    return { status, headers: { ...headers, date: undefined }, text };
  };
  return { ask, limiter: limit.limiter };
}

test.each(LIMITS)('%j answers the same with and without the shortcut', async (limit) => {
  const draw = seededDraws(7);
  const pick = (choices) => choices[draw(choices.length)];
  let now = Date.now();
  const options = { ...limit, clock: () => now };
  const [short, full] = [await serve(options), await serve({ ...options, skip: () => false })];
  const statuses = new Set();
  for (let i = 0; i < 80; i++) {
    now += pick([0, 0, 0, 10, 300]);
    if (i === 70) for (const { limiter } of [short, full]) limiter.block('a', '1h');
    const headers = {
      'x-user': pick(USERS),
      'x-forwarded-for': pick(['192.0.2.1', '192.0.2.2']),
      'x-request-id': `${i}`,
    };
    const expected = await full.ask(headers);
    expect(await short.ask(headers), `request ${i}`).toEqual(expected);
    statuses.add(expected.status);
  }
  expect([...statuses]).toEqual(expect.arrayContaining([200, 429]));
});
