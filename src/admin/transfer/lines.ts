// This folder is export and import. This file is the format: a line of JSON for each record, between a
// first line that gives the format's number and a last one that counts the records.

import { z } from 'zod';
import { text } from '../../config/fields.ts';
import { EVENT_TYPES } from '../../core/customer-event.ts';
import type { Entry } from '../../core/replicated-map.ts';
import { MAX_EARLIER_ANCHORS } from '../../customers/billing/periods.ts';
import type { StoredRow } from '../../customers/usage/rows.ts';
import { parseRange } from '../../http/address.ts';
import {
  isStorableJson,
  LATEST_ANCHOR,
  metadata,
  NOT_STORABLE,
  name,
  ownLimits,
  plan,
  reason,
} from '../api/fields.ts';

export const NDJSON = 'application/x-ndjson';
export const START = 'weirgate-export';
/** Format 1 has usage as pages of a day, and format 2 as hours. Only format 2 has credits and events. */
export const FORMAT = 2;

const count = z.int();
const time = z.number().min(-8.64e15).max(8.64e15);
const anchor = z.int().min(0).max(LATEST_ANCHOR);
const limitName = z.string().regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u);
const callerName = z.string().regex(/^[^\p{Cc}\p{Cs}]{0,200}$/u);
/** A replicated map's id may hold anything but its separators. */
const mapId = z.string().regex(/^[^\t\n]+$/);
const JSON_TEXT = String.raw`"(?:[^"\\\0-\x1f]|\\["\\/bfnrt]|\\u[\da-f]{4})*"`;

type EntryShape<Type extends string, Value extends z.ZodType> = {
  type: z.ZodLiteral<Type>;
  id: z.ZodType<string>;
  version: z.ZodInt;
  keepUntil: z.ZodOptional<z.ZodType<number>>;
  value: z.ZodOptional<Value>;
};

/** An entry without a value is one that was removed. */
const entry = <Type extends string, Value extends z.ZodType>(
  type: Type,
  id: z.ZodType<string>,
  value: Value,
): z.ZodObject<EntryShape<Type, Value>, z.core.$strict> =>
  z.strictObject({
    type: z.literal(type),
    id,
    version: count.min(1),
    keepUntil: (count.min(0) as z.ZodType<number>).optional(),
    value: value.optional(),
  });

const customer = {
  plan: plan.optional(),
  limits: ownLimits.optional(),
  until: time.optional(),
  billingAnchor: anchor.optional(),
  earlierAnchors: z
    .array(z.tuple([anchor.nullable(), anchor]))
    .max(MAX_EARLIER_ANCHORS)
    .optional(),
  next: z.strictObject({ plan: plan.nullable(), at: time }).optional(),
  metadata: metadata.optional(),
};
const customerId = z.string().regex(/^(tenant|consumer):[^\p{Cc}\p{Cs}]{1,200}$/u);

const page = z.strictObject({
  callers: z.array(z.tuple([z.string().nullable(), z.string().nullable()])),
  allowed: z.array(count),
  refused: z.array(count),
  tokens: z.record(limitName, z.array(count)),
});

export const lineSchema = z.discriminatedUnion('type', [
  entry('tenant', name, z.strictObject(customer)),
  entry('consumer', name, z.strictObject({ tenant: name.optional(), ...customer })),
  entry(
    'key',
    z.string().regex(/^[\da-f]{64}$/),
    z.strictObject({
      consumer: name,
      createdAt: time,
      expiresAt: time.optional(),
      paused: z.literal(true).optional(),
    }),
  ),
  entry(
    'former',
    customerId,
    z.strictObject({
      billingAnchor: customer.billingAnchor,
      earlierAnchors: customer.earlierAnchors,
    }),
  ),
  entry(
    'grant',
    z.string().regex(/^[\w-]{1,64}$/),
    z.strictObject({
      customer: customerId,
      limit: limitName,
      amount: count,
      reason: reason.optional(),
      at: time,
      by: callerName.optional(),
    }),
  ),
  z.strictObject({
    type: z.literal('credits-spent'),
    customer: customerId,
    limit: limitName,
    spent: count,
    origin: callerName.min(1),
    version: count,
  }),
  z.strictObject({
    type: z.literal('event'),
    event: z.strictObject({
      id: z.string().regex(/^\w{1,64}$/),
      type: z.enum(EVENT_TYPES),
      at: anchor,
      data: z.record(z.string(), z.unknown()).refine((data) => isStorableJson(data), NOT_STORABLE),
      to: z.array(z.string().regex(/^[!-~]{1,300}$/)),
    }),
  }),
  entry(
    'ban',
    mapId,
    z.strictObject({
      ip: text((written) => parseRange(written) && written).optional(),
      consumer: name.optional(),
      tenant: name.optional(),
      until: time,
      reason: z.string().optional(),
    }),
  ),
  entry(
    'limit-ban',
    mapId.regex(new RegExp(`^\\[${JSON_TEXT},${JSON_TEXT}\\]$`)),
    z.strictObject({ until: time, retryAt: z.number(), ms: z.number() }),
  ),
  entry('usage', mapId, page).extend({ day: z.iso.date().regex(/^[2-9]/), value: page }),
  z.strictObject({
    type: z.literal('hour'),
    hour: z.iso
      .datetime()
      .transform(Date.parse)
      .refine((at) => at >= 0, 'must be in 1970 or later'),
    tenant: callerName,
    consumer: callerName,
    origin: callerName.min(1),
    version: count,
    allowed: count,
    refused: count,
    tokens: z.record(limitName, count),
  }),
  z.strictObject({
    type: z.literal('spent'),
    limit: z.string(),
    by: z.enum(['consumer', 'tenant']),
    name: z.string(),
    tokens: count.min(1),
    until: count,
  }),
]);

export type Line = z.output<typeof lineSchema>;

export function entryLine(type: string, id: string, { version, keepUntil, text }: Entry): string {
  const head = JSON.stringify({ type, id, version, keepUntil: keepUntil || undefined });
  return text ? `${head.slice(0, -1)},"value":${text}}` : head;
}

export const hourLine = ({ hour, ...row }: StoredRow): string =>
  JSON.stringify({ type: 'hour', hour: new Date(hour), ...row });
