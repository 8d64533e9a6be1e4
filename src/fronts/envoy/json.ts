// The service's messages in proto3's JSON form.
import { z } from 'zod';
import {
  CODES,
  isJsonObject,
  type Json,
  MAX_FIELDS,
  MAX_UINT32,
  type RateLimitRequest,
  type RateLimitResponse,
  UNITS,
} from './messages.ts';

const camelCase = (name: string): string =>
  name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());

/** Names may be in snake case, and null is the same as absent. */
function message<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess((value) => {
    if (!isJsonObject(value as Json)) return value;
    const given = Object.entries(value as object).filter(([, field]) => field !== null);
    return Object.fromEntries(given.map(([name, field]) => [camelCase(name), field]));
  }, z.strictObject(shape));
}

const unsigned = (most: number): z.ZodType<number> =>
  z
    .union([z.number(), z.string().regex(/^\d+$/).transform(Number)])
    .refine((number) => Number.isInteger(number) && number >= 0 && number <= most);

const wrapped = (most: number): z.ZodType<{ value: number } | undefined> =>
  unsigned(most)
    .transform((value) => ({ value }))
    .optional();

const unit = z.union([z.int32(), z.enum(UNITS).transform((name) => UNITS.indexOf(name))]);

const descriptor = message({
  entries: z
    .array(message({ key: z.string().default(''), value: z.string().default('') }))
    .default([]),
  limit: message({
    requestsPerUnit: unsigned(MAX_UINT32).default(0),
    unit: unit.default(0),
    unitMultiplier: wrapped(MAX_UINT32),
  }).optional(),
  hitsAddend: wrapped(2 ** 64),
  isNegativeHits: z.boolean().optional(),
});

const request = message({
  domain: z.string().default(''),
  descriptors: z.array(descriptor).default([]),
  hitsAddend: unsigned(MAX_UINT32).default(0),
});

/** Each field and each entry of a list comes after one of these signs. Those in strings count too. */
export function hasTooManyFields(text: string): boolean {
  const signs = /[{[,]/g;
  let count = 0;
  while (count <= MAX_FIELDS && signs.test(text)) count++;
  return count > MAX_FIELDS;
}

/** Undefined for text that is not a request. */
export function requestFromJson(text: string): RateLimitRequest | undefined {
  try {
    return request.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function responseToJson(response: RateLimitResponse): string {
  return JSON.stringify({
    ...response,
    overallCode: CODES[response.overallCode],
    statuses: response.statuses.map(
      ({ code, currentLimit, limitRemaining, durationUntilReset, shadowOverLimit }) => ({
        code: CODES[code],
        currentLimit: currentLimit && {
          ...currentLimit,
          unit: UNITS[currentLimit.unit ?? 0],
          unitMultiplier: currentLimit.unitMultiplier?.value,
        },
        limitRemaining,
        durationUntilReset: durationUntilReset && `${durationUntilReset.seconds}s`,
        shadowOverLimit,
      }),
    ),
  });
}
