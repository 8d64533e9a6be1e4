// The kinds of value that requests are made of.

import { z } from 'zod';
import { changeSchema } from '../../config/allowances.ts';
import { isMapValue, named, scalar, text } from '../../config/fields.ts';
import { problemsOf } from '../../config/problems.ts';
import { badField } from '../api-error.ts';

function parseName(written: string): string {
  const isSound =
    /^[^\p{Cc}\s](\P{Cc}{0,62}[^\p{Cc}\s])?$/u.test(written) && written.isWellFormed();
  // A browser would resolve these in a path, and could never ask for them.
  if (isSound && written !== '.' && written !== '..') return written;
  throw new RangeError(
    'must have 1 to 64 characters, with no control character, and no space at either end',
  );
}

export const name = scalar({ type: 'string', maxLength: 64 }, (value) => {
  if (typeof value === 'boolean') throw new RangeError('must be text');
  return parseName(String(value));
});

export const plan = name.transform((written) => written.toLowerCase());

/** In epoch milliseconds. A date alone is the start of that day in UTC. */
export const time = text((written) => {
  if (z.iso.datetime({ offset: true }).or(z.iso.date()).safeParse(written).success)
    return Date.parse(written);
  throw new RangeError('must be a time with its zone, such as 2027-03-01T00:00:00Z');
});

export const LATEST_ANCHOR = Date.parse('2200-01-01');

export const billingAnchor = time.refine(
  (at) => at >= 0 && at <= LATEST_ANCHOR,
  'must be between the years 1970 and 2200',
);

const MAX_METADATA_KIB = 4;
const MAX_METADATA_DEPTH = 32;

export const NOT_STORABLE = `may be nested ${MAX_METADATA_DEPTH} deep, and have no NUL, no half of a surrogate pair and no whole number above 2^53: send a long id as text`;

/** Whether both databases would give it back as it was sent. */
export function isStorableJson(value: unknown, depth = 0): boolean {
  if (typeof value === 'string') return value.isWellFormed() && !value.includes('\0');
  if (typeof value === 'number') return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== 'object' || value === null) return true;
  return (
    depth <= MAX_METADATA_DEPTH &&
    Object.entries(value)
      .flat()
      .every((each) => isStorableJson(each, depth + 1))
  );
}

export const metadata = z
  .unknown()
  .meta({ type: 'object' })
  .refine(isMapValue, { error: 'must be a JSON object', abort: true })
  .refine((value) => isStorableJson(value, 1), { error: NOT_STORABLE, abort: true })
  .refine(
    (value) => Buffer.byteLength(JSON.stringify(value)) <= MAX_METADATA_KIB * 1024,
    `may have up to ${MAX_METADATA_KIB} KiB as JSON`,
  ) as z.ZodType<Record<string, unknown>>;

export const reason = z
  .string('must be text')
  .regex(/^[^\0\p{Cs}]{0,500}$/u, 'may have up to 500 characters, and no NUL');

export const day = text(
  (written) => {
    if (z.iso.date().safeParse(written).success) return written;
    throw new RangeError('must be a day, such as 2027-01-31');
  },
  { format: 'date' },
);

export const ownLimits = named('limit', '{ "monthly": { "rate": "5000/month" } }', changeSchema);

/** A field that is null counts as left out, as it means in an answer. One that is misspelt is still refused. */
export function parse<Value>(schema: z.ZodType<Value>, input: unknown, place = ''): Value {
  const isKnown = (key: string): boolean =>
    !(schema instanceof z.ZodObject) || Object.hasOwn(schema.shape, key);
  const given = isMapValue(input)
    ? Object.fromEntries(
        Object.entries(input).filter(([key, value]) => value !== null || !isKnown(key)),
      )
    : input;
  const { data, error } = schema.safeParse(given);
  const [problem] = error?.issues.flatMap(problemsOf) ?? [];
  if (problem)
    throw badField(place + (problem.path.join('.').slice(0, 200) || 'body'), problem.message);
  return data as Value;
}

export function nameIn(names: readonly string[]): string {
  try {
    return parseName(names[0] as string);
  } catch (error) {
    throw badField('name', (error as Error).message);
  }
}
