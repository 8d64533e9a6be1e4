import { expect, test } from 'vitest';
import { readUsageName } from '../../src/algorithms/usage-names.ts';
import { describeLimit } from '../../src/core/limit.ts';
import { formatMoney, modelCostName, parseMoney } from '../../src/core/money.ts';
import { parseRate } from '../../src/core/rate.ts';
import { limitOf } from '../support/limits.js';

test.each([
  ['$500/month', 500e6, 'USD', '1 month'],
  ['$0.50/min', 500_000, 'USD', '1 minute'],
  ['$.5 a day', 500_000, 'USD', '1 day'],
  ['$1,500.25/month', 1_500_250_000, 'USD', '1 month'],
  ['$0.000001/10s', 1, 'USD', '10 second'],
  ['$0/month', 0, 'USD', '1 month'],
  ['$2.5k per week', 2500e6, 'USD', '1 week'],
  ['US$1m/year', 1e12, 'USD', '1 year'],
  ['500 USD/month', 500e6, 'USD', '1 month'],
  ['usd 8.2/h', 8_200_000, 'USD', '1 hour'],
  ['20 dollars per day', 20e6, 'USD', '1 day'],
  ['€19.99/month', 19_990_000, 'EUR', '1 month'],
  ['1 500 €/month', 1500e6, 'EUR', '1 month'],
  ['£3/30d', 3e6, 'GBP', '30 day'],
  ['500 KRW/day', 500e6, 'KRW', '1 day'],
  ['500 MXN/day', 500e6, 'MXN', '1 day'],
  ['500 INR/day', 500e6, 'INR', '1 day'],
  ['100 req/min', 100, undefined, '1 minute'],
  ['100 hit/min', 100, undefined, '1 minute'],
])('%s is %d of %s in %s', (text, count, currency, period) => {
  const rate = parseRate(text);
  expect({ count: rate.count, currency: rate.currency }).toEqual({ count, currency });
  expect(`${rate.period.multiple} ${rate.period.unit}`).toBe(period);
});

test.each([
  ['$500', 'has no period: write $500/day'],
  ['€1.500/month', 'write 1500 or 1.5000'],
  ['€1,50/month', 'use a decimal point'],
  ['€1.500,25/month', 'use a decimal point'],
  ['$0.0000001/s', 'finer than a millionth'],
  ['$1,000,000.01/year', 'from $0 to $1,000,000'],
  ['-$5/day', 'from $0 to $1,000,000'],
  ['¥500/day', 'one of several currencies'],
  ['A$5/day', 'one of several currencies'],
  ['$500 CAD/day', 'names two currencies'],
  ['500 ABC/day', 'is not a rate'],
  ['$5 tokens/day', 'is not a rate'],
])('%s is refused', (text, message) => {
  expect(() => parseRate(text)).toThrow(message);
});

test.each([
  [0, 'USD', '$0'],
  [1, 'USD', '$0.000001'],
  [125_000, 'USD', '$0.125'],
  [1_125_000, 'GBP', '£1.1250'],
  [-1_500_000, 'EUR', '-€1.50'],
  [1_500_250_000, 'CHF', '1,500.25 CHF'],
  [899_999_999_999_999, 'USD', '$899,999,999.999999'],
])('%d millionths of %s are written %s, and read back', (millionths, currency, text) => {
  expect(formatMoney(millionths, currency)).toBe(text);
  expect(parseMoney(text)).toEqual({ millionths, currency });
});

test('a limit in money is described in money, and is stored apart from one in another unit', () => {
  const limits = ['5/min', '$5/min', '€5/min'].map((rate) => limitOf({ rate }));
  expect(new Set(limits.map(({ id }) => id)).size).toBe(3);
  expect(new Set(limits.map(({ usageName }) => usageName)).size).toBe(3);
  const bucket = limitOf({ rate: '$0.50/min', burst: '$20', queue: '1 USD' });
  expect(describeLimit(bucket)).toBe('$0.50/min, burst $20, queue $1');
});

test('a model that is named like something else is still a model', () => {
  expect(readUsageName(modelCostName('m (overage)'))).toEqual({ kind: 'model', of: 'm (overage)' });
  expect(readUsageName(modelCostName('a\0b\ud800')).of).toBe('a\ufffdb\ufffd');
});
