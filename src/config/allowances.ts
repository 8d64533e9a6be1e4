import type { z } from 'zod';
import type { Change } from '../algorithms/allowances.ts';
import { UNLIMITED } from '../core/limit.ts';
import { readChoice } from '../core/values.ts';
import { overageSchema } from './billing-schema.ts';
import {
  either,
  isMapValue,
  type JsonSchema,
  MONEY_SCHEMA,
  scalar,
  section,
  text,
} from './fields.ts';

/** Described here, but read by `readLimitOptions`, so that a file and the library agree. */
export const option = (jsonSchema: JsonSchema, description: string): z.ZodOptional<z.ZodType> =>
  scalar(jsonSchema, (value) => value)
    .optional()
    .describe(description);

const countOrMoney = (minimum: number): JsonSchema => ({
  anyOf: [{ type: 'integer', minimum }, MONEY_SCHEMA],
});

export const numberFields = {
  rate: option({ type: 'string' }, 'A count and a period, such as 100/min, 5/10s or $500/month.'),
  burst: option(countOrMoney(1), "A bucket's capacity. Default: the rate's count."),
  queue: option(countOrMoney(0), "How many tokens' worth of requests may wait."),
  max: option(
    { anyOf: [{ type: 'integer', minimum: 0 }, { enum: ['auto'] }] },
    "The most requests in flight. A fair queue's default is auto.",
  ),
  overage: overageSchema
    .optional()
    .describe('What follows a spent count: further tokens or money, unlimited, or credits.'),
  weight: option({ type: 'number', minimum: 0.01 }, "A key's share in a fair queue. Default: 1."),
};

const lifted = text<typeof UNLIMITED>(
  (word) => {
    try {
      return readChoice(word, [UNLIMITED]);
    } catch {
      throw new RangeError('must be unlimited, or a map such as { rate: 100/min }');
    }
  },
  { enum: [UNLIMITED] },
);

/** What a plan or a consumer says of one limit. */
export const changeSchema: z.ZodType<Change> = either(isMapValue, section(numberFields), lifted);
