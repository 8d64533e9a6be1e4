import { expect, test } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { loadPolicy } from '../../src/config/load.ts';
import { createLimiter } from '../../src/index.ts';
import { policyFile } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { BUDGET, PRICES } from '../support/money.js';

const BUCKET = { rate: '$5/min', by: 'tenant' };
const TOKENS = { rate: '5/month', algorithm: 'fixed-window', by: 'tenant' };

test.each([
  [{ b: { ...BUCKET, burst: 20 } }, 'burst: has no currency, but the limit counts USD'],
  [{ b: { ...BUCKET, burst: 0.5 } }, 'burst: has no currency'],
  [{ b: { ...BUCKET, queue: '€1' } }, 'queue: is in EUR, but the limit counts USD'],
  [{ b: { ...BUCKET, rate: '$0/min', burst: '$1' } }, 'burst: has no effect with a rate of 0'],
  [{ b: { rate: '5/min', burst: '$20' } }, 'burst: is money, but the limit counts tokens'],
  [{ b: { ...BUCKET, plans: { pro: { rate: '900/min' } } } }, 'pro.rate: has no currency'],
  [{ b: { ...BUCKET, plans: { pro: { rate: '£9/min' } } } }, 'pro.rate: is in GBP'],
  [{ b: { ...BUDGET, plans: { free: { rate: '0/month' } } } }, 'free.rate: has no currency'],
  [{ b: { ...TOKENS, plans: { pro: { rate: '$9/month' } } } }, 'pro.rate: is money'],
  [{ b: { ...BUDGET, overage: 100 } }, 'overage: has no currency'],
  [{ b: { ...BUDGET, overage: '$2m' } }, 'overage: the amount must be from $0 to $1,000,000'],
  [{ b: { ...TOKENS, overage: '$1' } }, 'overage: is money'],
  [{ a: BUCKET, b: { rate: '€5/min' } }, 'b.rate: is not in USD'],
  [{ 'b (in USD)': TOKENS }, 'choose another'],
  [{ 'm (model cost)': TOKENS }, 'choose another'],
])('%j is an error', async (limits, message) => {
  const policy = policyText({ upstream: 'http://127.0.0.1:1', prices: PRICES, limits });
  await expect(loadPolicy(policyFile(policy))).rejects.toThrow(message);
});

test.each([createLimiter, createFetch])('%o cannot price a call, and refuses money', (create) => {
  expect(() => create({ rate: '$5/min' })).toThrow('rate: is in money, and only the gateway');
});
