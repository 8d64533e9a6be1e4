// The service's messages in proto3's JSON form.
import { StringDecoder } from 'node:string_decoder';
import { z } from 'zod';
import { mapInTurns, type Turns } from '../../transport/time-slices.ts';
import {
  CODES,
  type Descriptor,
  isJsonObject,
  type Json,
  MAX_FIELDS,
  MAX_UINT32,
  type RateLimitRequest,
  type RateLimitResponse,
  UNITS,
} from './messages.ts';

// The most bytes that are decoded in one step.
const STEP_BYTES = 2 ** 16;

const snakeCase = (name: string): string =>
  name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** Names may be in snake case, and null is the same as absent. */
function message<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const names = new Map(Object.keys(shape).map((name) => [snakeCase(name), name]));
  return z.preprocess((value) => {
    if (!isJsonObject(value as Json)) return value;
    const fields: Record<string, unknown> = {};
    for (const [sentName, field] of Object.entries(value as object)) {
      if (field === null) continue;
      const name = names.get(sentName) ?? sentName;
      // The schema would take its time to list every unknown name.
      if (!Object.hasOwn(shape, name)) return null;
      fields[name] = field;
    }
    return fields;
  }, z.object(shape));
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

/** Its items are checked one by one, each in its turn. */
const list = z.array(z.unknown()).default([]);

const entry = message({ key: z.string().default(''), value: z.string().default('') });

const descriptor = message({
  entries: list,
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
  descriptors: list,
  hitsAddend: unsigned(MAX_UINT32).default(0),
});

/** Each field and each entry of a list comes after one of these signs. Those in strings count too. */
export function hasTooManyFields(bytes: Buffer): boolean {
  let count = 0;
  for (const sign of '{[,') {
    for (let at = bytes.indexOf(sign); at !== -1; at = bytes.indexOf(sign, at + 1))
      if (++count > MAX_FIELDS) return true;
  }
  return false;
}

/** Undefined for text that is not a request. */
export async function requestFromJson(
  bytes: Buffer,
  turns: Turns,
): Promise<RateLimitRequest | undefined> {
  try {
    const text = await textOf(bytes, turns);
    const json = await turns.inTurn(() => JSON.parse(text));
    const call = await turns.inTurn(() => request.parse(json));
    const descriptors: Descriptor[] = [];
    for (const each of call.descriptors) descriptors.push(await descriptorOf(each, turns));
    return { ...call, descriptors };
  } catch {
    return undefined;
  }
}

async function textOf(bytes: Buffer, turns: Turns): Promise<string> {
  const decoder = new StringDecoder();
  let text = '';
  for (let at = 0; at < bytes.length; at += STEP_BYTES)
    text += await turns.inTurn(() => decoder.write(bytes.subarray(at, at + STEP_BYTES)));
  return text + decoder.end();
}

async function descriptorOf(json: unknown, turns: Turns): Promise<Descriptor> {
  const given = await turns.inTurn(() => descriptor.parse(json));
  const entries = await mapInTurns(given.entries, (each) => entry.parse(each), turns);
  return { ...given, entries };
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
