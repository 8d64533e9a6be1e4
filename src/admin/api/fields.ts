// The kinds of value that requests are made of.

import { z } from 'zod';
import { changeSchema, named } from '../../config/allowances.ts';
import { isMapValue, scalar, text } from '../../config/fields.ts';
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

export const day = text(
  (written) => {
    if (z.iso.date().safeParse(written).success) return written;
    throw new RangeError('must be a day, such as 2027-01-31');
  },
  { format: 'date' },
);

export const ownLimits = named('limit', '{ "monthly": { "rate": "5000/month" } }', changeSchema);

/** A field that is null counts as left out, as it means in an answer. */
export function parse<Value>(schema: z.ZodType<Value>, input: unknown, place = ''): Value {
  const given = isMapValue(input)
    ? Object.fromEntries(Object.entries(input).filter(([, value]) => value !== null))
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
