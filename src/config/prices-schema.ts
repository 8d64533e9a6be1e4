// The setting `prices`: a table in the policy, a file in LiteLLM's format, or a list of those.

import { z } from 'zod';
import {
  type Band,
  inOrder,
  type ModelPrice,
  type PriceTable,
  type Rates,
} from '../metering/llm/prices.ts';
import type { Rule } from '../policy/rule.ts';
import { either, isMapValue, scalar, section } from './fields.ts';
import type { WrittenLimit } from './limit-schema.ts';
import { readLiteLlmPrices } from './litellm-prices.ts';
import { fileContents } from './network-schema.ts';
import type { ReportProblem } from './problems.ts';

// The dearest model costs 0.0006 for one token, and the cheapest about 0.003 for a million.
const LEAST_PRICE = 0.001;
const MOST_PRICE = 100_000;

export interface WrittenPrices {
  readonly tables: readonly PriceTable[];
  /** Whether some came from LiteLLM's table, which is in dollars. */
  readonly isInDollars: boolean;
}

const price = scalar({ type: 'number', minimum: 0 }, (written) => {
  const text = String(written)
    .trim()
    .replace(/^[$€£]\s*/, '');
  const number = /^-?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : Number.NaN;
  if (Number.isNaN(number))
    throw new RangeError(
      'must be the price of a million tokens, with a point for decimals, such as 1.25',
    );
  if (number < 0) throw new RangeError('cannot be negative');
  if (number > MOST_PRICE) throw new RangeError(`is above ${MOST_PRICE} for a million tokens`);
  if (number === 0 || number >= LEAST_PRICE) return number;
  throw new RangeError(
    `looks like the price of one token: give that of a million, which is ${Number((number * 1e6).toPrecision(12))}`,
  );
});

const rateFields = {
  input: price.optional().describe('For a million tokens of input.'),
  cachedInput: price.optional().describe('For input that is read from a cache. Default: input.'),
  cacheWrite: price.optional().describe('For input that is written to a cache. Default: input.'),
  cacheWrite1h: price.optional().describe('For a cache that lasts an hour. Default: cacheWrite.'),
  output: price.optional().describe('For a million tokens of output. Only embeddings need none.'),
  audioInput: price.optional().describe('For input that is sound. Default: input.'),
  audioOutput: price.optional().describe('For output that is sound. Default: output.'),
  imageOutput: price.optional().describe('For output that is pictures. Default: output.'),
};

const keyedBy = <Value>(
  key: z.ZodString,
  value: z.ZodType<Value>,
  expected: string,
): z.ZodType<Record<string, Value>> =>
  z.record(key, value, { error: () => `must be a map such as ${expected}` });

const modelPrice = section({
  ...rateFields,
  input: price.describe('For a million tokens of input.'),
  above: keyedBy(z.string().regex(/^[1-9]\d*$/), section(rateFields), '{ 200000: { input: 6 } }')
    .optional()
    .describe('Other prices for a call with more than so many tokens of input.'),
  tiers: keyedBy(z.string().min(1), section(rateFields), '{ priority: { input: 2.5 } }')
    .optional()
    .describe("Other prices by a call's service_tier or speed."),
}).transform(({ above = {}, tiers = {}, ...usual }): ModelPrice => {
  const band = (rates: Rates, where?: Partial<Band>): Band => ({
    above: 0,
    tier: '',
    rates,
    ...where,
  });
  return inOrder([
    band(usual),
    ...Object.entries(above).map(([tokens, rates]) => band(rates, { above: Number(tokens) })),
    ...Object.entries(tiers).map(([tier, rates]) => band(rates, { tier: tier.toLowerCase() })),
  ]);
});

const ownTable = keyedBy(
  z.string().min(1),
  modelPrice,
  '{ gpt-x: { input: 1.25, output: 10 } }',
).transform((written, context): WrittenPrices => {
  const models = new Map<string, ModelPrice>();
  for (const [name, bands] of Object.entries(written)) {
    if (models.has(name.toLowerCase()))
      context.addIssue({
        code: 'custom',
        path: [name],
        message: 'is given twice, in two letter cases',
      });
    models.set(name.toLowerCase(), bands);
  }
  return { tables: [models], isInDollars: false };
});

/** A limit in money needs prices in its currency, unless its `settle` reads each cost from the answer. */
export function checkPrices(
  { limits, prices }: { limits: Record<string, WrittenLimit>; prices?: WrittenPrices | undefined },
  rules: readonly Rule[],
  report: ReportProblem,
): void {
  const inMoney = rules.map(({ limit }) => limit).filter(({ currency }) => currency);
  for (const { name, currency } of inMoney) {
    const { tokens, settle } = limits[name] as WrittenLimit;
    const refuse = (key: string, message: string): void => report(['limits', name, key], message);
    if (tokens)
      refuse(
        'tokens',
        'cannot go with a rate in money, which counts the price of every token: remove it',
      );
    if (!prices && !settle)
      refuse(
        'rate',
        'is in money, so the policy needs prices, such as prices: { gpt-x: { input: 1.25, output: 10 } }',
      );
    if (prices?.isInDollars && currency !== 'USD')
      refuse('rate', "must be in dollars, as LiteLLM's prices are");
  }
}

/** Later tables outrank earlier ones. */
export function pricesSchema(folder: string): z.ZodType<WrittenPrices> {
  const file = fileContents(folder).transform((text, context): WrittenPrices => {
    try {
      return { tables: [readLiteLlmPrices(text)], isInDollars: true };
    } catch (error) {
      context.addIssue((error as Error).message);
      return z.NEVER;
    }
  });
  const table = either(isMapValue, ownTable, file);
  return either(Array.isArray, z.array(table), table).transform((given) => {
    const tables = [given].flat();
    return {
      tables: tables.flatMap((each) => each.tables),
      isInDollars: tables.some(({ isInDollars }) => isInDollars),
    };
  });
}
