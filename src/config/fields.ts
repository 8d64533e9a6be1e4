// The kinds of value that a policy is made of. Each both reads a value and describes it to editors.
import { z } from 'zod';
import { parseDurationWithin } from '../core/duration.ts';
import { readChoice, readWholeNumber } from '../core/values.ts';
import { problemsOf } from './problems.ts';

export type JsonSchema = Record<string, unknown>;

/** The forms of each value that has several. */
export const FORMS = new WeakMap<object, z.ZodType[]>();

export const EMPTY = 'is empty: give it a value, or remove the key';

/** A scalar, read by a function that throws a message for a wrong one. */
export function scalar<Value>(
  jsonSchema: JsonSchema,
  read: (value: unknown) => Value,
): z.ZodType<Value> {
  return readBy(z.unknown().meta(jsonSchema), (value) => {
    if (value === undefined) throw new Error('is required');
    if (typeof value === 'object') throw new Error('must be one value, not a list or a map');
    return read(value);
  });
}

/** Refuses an empty value, and makes an issue of whatever `read` throws. */
function readBy<Value>(input: z.ZodUnknown, read: (value: unknown) => Value): z.ZodType<Value> {
  return input.transform((value, context) => {
    try {
      if (value === null || value === '') throw new Error(EMPTY);
      return read(value);
    } catch (error) {
      context.addIssue((error as Error).message);
      return z.NEVER;
    }
  });
}

export function text<Value>(read: (text: string) => Value, more?: JsonSchema): z.ZodType<Value> {
  return scalar({ type: 'string', ...more }, (value) => read(String(value).trim()));
}

export function wholeNumber(minimum: number, maximum?: number): z.ZodType<number> {
  const jsonSchema = { type: 'integer', minimum, maximum };
  return scalar(jsonSchema, (value) => readWholeNumber(value, minimum, maximum));
}

export function choice<const Word extends string>(words: readonly Word[]): z.ZodType<Word> {
  return text((word) => readChoice(word, words), { enum: words });
}

// The message does not repeat the URL, which may hold a secret.
export const httpUrl = text((written) => {
  const url = URL.parse(written);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  throw new RangeError('must be an http or https URL, without a user name or password');
});

export const flag = scalar(
  { type: 'boolean' },
  (value) => readChoice(String(value), ['true', 'false']) === 'true',
);

/** In milliseconds. */
export function duration(leastMs: number): z.ZodType<number> {
  return text((written) => parseDurationWithin(written, `${leastMs}ms`, '24h'));
}

/** A map with fixed keys. For an unknown key, the message is the list of known ones. */
export function section<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape).join(', ');
  return z.strictObject(shape, {
    error: ({ code, input }) => {
      if (code === 'unrecognized_keys') return keys;
      if (input === undefined) return 'is required';
      return input === null ? EMPTY : `must be a map, with the keys ${keys}`;
    },
  });
}

/** A map whose keys are names of the operator's choosing. */
export function named<Value>(
  noun: string,
  example: string,
  value: z.ZodType<Value>,
): z.ZodType<Record<string, Value>> {
  return z.record(z.string().min(1).max(64), value, {
    error: ({ code, input }) => {
      if (code === 'invalid_key') return `a ${noun}'s name must have 1 to 64 characters`;
      const fault = input === undefined ? 'is required' : `must be a map of names to ${noun}s`;
      return `${fault}, such as ${example}`;
    },
  });
}

interface ListOptions {
  /** Whether `a, b` in one string is two entries. */
  commas?: boolean;
  mayBeEmpty?: boolean;
}

/** A list, or its one entry alone. */
export function oneOrList<Value>(
  entry: z.ZodType<Value>,
  { commas = false, mayBeEmpty = false }: ListOptions = {},
): z.ZodType<Value[]> {
  const toList = (value: unknown): unknown[] => {
    if (Array.isArray(value)) return value;
    return commas && typeof value === 'string' ? value.split(',') : [value];
  };
  const list = z.array(entry).min(mayBeEmpty ? 0 : 1, EMPTY);
  return anyOf(entry, list)
    .transform(toList)
    .pipe(list as z.ZodType<Value[], unknown[]>);
}

/** A value of several forms, which `read` takes whole, so that code can share that reader. */
export function readWhole<Value>(
  read: (value: unknown) => Value,
  ...forms: z.ZodType[]
): z.ZodType<Value> {
  return readBy(anyOf(...forms), (value) => {
    if ([value].flat().some(isMapValue)) throw new Error('must be one value or a list, not a map');
    return read(value);
  });
}

/** A value that has two forms, of which `isFirst` tells which is meant. */
export function either<First, Second>(
  isFirst: (value: unknown) => boolean,
  first: z.ZodType<First>,
  second: z.ZodType<Second>,
): z.ZodType<First | Second> {
  // A union would report the faults of both forms.
  return anyOf(first, second).transform((value, context) => {
    const { data, error } = (isFirst(value) ? first : second).safeParse(value);
    // zod carries on past an unknown key, and the next step would get no value.
    for (const { path, message } of error?.issues.flatMap(problemsOf) ?? []) {
      context.issues.push({ code: 'custom', path: [...path], message, input: value });
    }
    return data as First | Second;
  });
}

function anyOf(...forms: z.ZodType[]): z.ZodUnknown {
  const input = z.unknown();
  FORMS.set(input, forms);
  return input;
}

export const isMapValue = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** YAML reads `header: X-Tenant` as a map, where `header:X-Tenant` is meant. */
export const joinIfMap = (value: unknown): unknown =>
  isMapValue(value) ? Object.entries(value).flat().join(':') : value;

/** Runs a check across keys even when one of them is wrong, so that all faults show at once. */
export const evenIfFaulty = { when: ({ value }: { value: unknown }): boolean => isMapValue(value) };

/** Runs a check only if nothing else is wrong, so that it can rely on the values' types. */
export const ifOtherwiseSound = {
  when: ({ issues }: z.core.ParsePayload): boolean => issues.length === 0,
};

const BYTES_PER_UNIT: Record<string, number> = { '': 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30 };

/** In bytes. As in nginx, a kilobyte has 1,024. */
export const size = text(
  (written) => {
    const [, number, unit = ''] = /^(\d+(?:\.\d+)?)\s*(?:([kmg])i?)?b?$/i.exec(written) ?? [];
    const bytes = Math.floor(Number(number) * (BYTES_PER_UNIT[unit.toLowerCase()] as number));
    if (bytes >= 1 && bytes <= 2 ** 30) return bytes;
    throw new RangeError(`"${written}" is not a size of up to 1GiB, such as 512KiB or 32MiB`);
  },
  { type: ['string', 'integer'] },
);

/** Text with a digit, and a currency's sign or code. */
export const MONEY_SCHEMA: JsonSchema = {
  type: 'string',
  pattern: '[$€£₹A-Za-z].*[0-9]|[0-9].*[$€£₹A-Za-z]',
  examples: ['$20'],
};
