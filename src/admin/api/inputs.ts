// The query and the body that each route takes.

import { z } from 'zod';
import { parseBanTime } from '../../algorithms/ban-options.ts';
import {
  choice,
  flag,
  MONEY_SCHEMA,
  scalar,
  section,
  text,
  wholeNumber,
} from '../../config/fields.ts';
import { parseMoney } from '../../core/money.ts';
import { countOfMoney, MAX_COUNT } from '../../core/rate.ts';
import type { Amount } from '../../core/values.ts';
import { storableName } from '../../customers/usage/rows.ts';
import { parseRange } from '../../http/address.ts';
import { billingAnchor, day, metadata, name, ownLimits, plan, reason, time } from './fields.ts';

const NEXT = 'The `next` of the page before.';
const limit = wholeNumber(1, 1000).default(100).describe('The most to give.');
const search = text((written) => written.toLowerCase()).optional();

export const PageQuery = section({
  search: search.describe('Text to find, in any letter case.'),
  order: choice(['codes', 'alphabet'])
    .default('codes')
    .describe('By character codes, Zeta comes before acme. By the alphabet, it comes after.'),
  after: text(String).optional().describe(NEXT),
  limit,
});
export type PageQuery = z.output<typeof PageQuery>;

export const ConsumersQuery = section({
  ...PageQuery.shape,
  tenant: name.optional().describe('Only those of this tenant.'),
});
export type ConsumersQuery = z.output<typeof ConsumersQuery>;

export const LogQuery = section({ after: wholeNumber(0).optional().describe(NEXT), limit });
export type LogQuery = z.output<typeof LogQuery>;

export const AuditQuery = section({
  ...LogQuery.shape,
  tenant: name.optional().describe('Only the changes that name this one.'),
  consumer: name.optional().describe('Only the changes that name this one.'),
  order: choice(['oldest', 'newest']).default('oldest').describe('Which come first.'),
});
export type AuditQuery = z.output<typeof AuditQuery>;

export const TopQuery = section({
  limit: text(String).optional().describe('The name of one limit.'),
  count: wholeNumber(1, 100).default(10).describe('The most to give.'),
  distinct: flag
    .default(false)
    .describe('One entry for each key, however many limits it is under.'),
});
export type TopQuery = z.output<typeof TopQuery>;

export const RefusalsQuery = section({
  requestId: text(String).optional().describe('Only this request.'),
  key: text(String).optional().describe('An address, a consumer, a tenant, or a key of a limit.'),
  limit,
});
export type RefusalsQuery = z.output<typeof RefusalsQuery>;

/** The day, tenant and consumer of a page's first row. */
const place = z.tuple([
  z.iso.date(),
  z.string().regex(/^\P{Cc}*$/u),
  z.string().regex(/^\P{Cc}*$/u),
]);

const cursor = text((written) => {
  try {
    return place.parse(JSON.parse(Buffer.from(written, 'base64url').toString()));
  } catch {
    throw new RangeError('must be the next of an earlier page');
  }
});

function parseTime(written: string): number {
  const { data } = billingAnchor.safeParse(written);
  if (data !== undefined) return data;
  throw new RangeError('must be current, previous, or a time such as 2027-03-01T00:00:00Z');
}

export const UsageQuery = section({
  by: choice(['tenant', 'consumer']).default('tenant').describe('What has a row.'),
  period: text((written) =>
    written === 'current' || written === 'previous' ? written : parseTime(written),
  )
    .optional()
    .describe(
      "In place of days, a row for each tenant's own billing period: `current`, `previous`, or the one that holds a time.",
    ),
  from: day.optional().describe('The first day. Default: the first of the month of `to`.'),
  to: day.optional().describe('The last day. Default: today.'),
  tenant: text(storableName).optional().describe('Only this one.'),
  consumer: text(storableName).optional().describe('Only this one.'),
  search: search.describe('Only the rows whose name under `by` has this text, in any letter case.'),
  format: choice(['json', 'csv']).default('json').describe('The form of the answer.'),
  limit: wholeNumber(1, 100_000).optional().describe('The rows in a page. Default: all of them.'),
  after: cursor.optional().describe(NEXT),
});
export type UsageQuery = z.output<typeof UsageQuery>;

const limits = ownLimits
  .transform((given) => (Object.keys(given).length > 0 ? given : undefined))
  .optional()
  .describe("Numbers by the name of the limit, on top of the plan's.");

export const TenantBody = section({
  plan: plan.optional(),
  limits,
  until: time.optional().describe('When `limits` lapse.'),
  billingAnchor: billingAnchor
    .optional()
    .describe('A time at which one of its months or years begins.'),
  next: section({ plan: plan.nullable().describe('Null is for no plan.'), at: time })
    .optional()
    .describe('A change of plan that comes by itself.'),
  metadata: metadata
    .transform((given) => (Object.keys(given).length > 0 ? given : undefined))
    .optional()
    .describe('Up to 4 KiB of your own, for usage reports and events.'),
});
export type TenantBody = z.output<typeof TenantBody>;

export const ConsumerBody = section({ tenant: name.optional(), ...TenantBody.shape });
export type ConsumerBody = z.output<typeof ConsumerBody>;

/** A patch is checked once it has been merged, so this only describes it. */
const patchOf = (keys: string[]): z.ZodType<Record<string, unknown>> =>
  section(
    Object.fromEntries(
      keys.map((key) => [
        key,
        z
          .unknown()
          .meta({ type: /^(limits|next|metadata)$/.test(key) ? 'object' : 'string' })
          .optional(),
      ]),
    ),
  ).describe('A JSON merge patch of the fields of `PUT`. Null removes a field.');

export const TenantPatch = patchOf(Object.keys(TenantBody.shape));
export const ConsumerPatch = patchOf(Object.keys(ConsumerBody.shape));

export const KeyPatch = section({ paused: z.boolean('must be true or false') });
export type KeyPatch = z.output<typeof KeyPatch>;

function readGrant(value: unknown): Amount {
  const money = typeof value === 'string' ? parseMoney(value) : undefined;
  const count = money ? countOfMoney(money, -MAX_COUNT) : value;
  if (
    typeof count === 'number' &&
    Number.isInteger(count) &&
    count !== 0 &&
    Math.abs(count) <= MAX_COUNT
  )
    return { count, currency: money?.currency };
  throw new RangeError(
    'must be a whole number other than 0, from -10^12 to 10^12, or money such as "$20"',
  );
}

export const GrantBody = section({
  limit: text(String).describe('The name of the limit that spends them.'),
  amount: scalar({ anyOf: [{ type: 'integer' }, MONEY_SCHEMA] }, readGrant).describe(
    'Tokens, or money such as `$20`. Negative to take credits away.',
  ),
  reason: reason.optional(),
});
export type GrantBody = z.output<typeof GrantBody>;

export const DeliveriesQuery = section({ limit });
export type DeliveriesQuery = z.output<typeof DeliveriesQuery>;

// No message repeats the value, which may be the key itself.
const keyHash = text((written) => {
  const hex = /^(?:sha256:)?([\da-f]{64})$/i.exec(written)?.[1];
  if (hex) return hex.toLowerCase();
  throw new RangeError('must be sha256: and 64 hex digits, never the key itself');
});

export const KeyBody = section({
  hash: keyHash.optional().describe('`sha256:` and 64 hex digits.'),
  expiresAt: time.optional(),
});
export type KeyBody = z.output<typeof KeyBody>;

export const BanBody = section({
  ip: text((written) => ({ range: parseRange(written), isRange: written.includes('/') }))
    .optional()
    .describe('An address or a range.'),
  consumer: name.optional(),
  tenant: name.optional(),
  for: text(parseBanTime).describe('A duration, such as `1h`.'),
  reason: text(String, { maxLength: 500 })
    .refine((reason) => reason.length <= 500, 'may have up to 500 characters')
    .optional(),
});
export type BanBody = z.output<typeof BanBody>;

/** Like `section`, but its message names no unknown field, since a secret may have been typed there. */
const redactingSection = <Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> =>
  z
    .looseObject(shape)
    .refine(
      (body) => Object.keys(body).every((field) => Object.hasOwn(shape, field)),
      `may have only these fields: ${Object.keys(shape).join(', ')}`,
    )
    .meta({ additionalProperties: false }) as z.ZodType<z.output<z.ZodObject<Shape>>>;

const string = z.string({
  error: ({ input }) => (input === undefined ? 'is required' : 'must be a string'),
});
const filled = string.refine((written) => written.trim() !== '', 'is required');
const blankable = string.transform((written) => written.trim() || undefined);
const keyFields = {
  key: filled,
  plan: blankable.transform((written) => written?.toLowerCase()).optional(),
};
const TOKENS = 'must be a whole number from 1 to 10^12, or money such as "$20"';

export const RefusalsBody = redactingSection({
  caller: blankable.optional().describe('An address, an API key, or part of a name or of a key.'),
  requestId: blankable.optional(),
});
export type RefusalsBody = z.output<typeof RefusalsBody>;

export const LookupBody = redactingSection({ ...keyFields, limit: blankable.optional() });
export const ResetBody = redactingSection({ ...keyFields, limit: filled });
export const TopUpBody = redactingSection({
  ...keyFields,
  limit: filled,
  tokens: z
    .union(
      [
        z.int(TOKENS).min(1, TOKENS).max(MAX_COUNT, TOKENS),
        z
          .string()
          .max(100)
          .refine((written) => /[^\d\s_.e]/.test(written), TOKENS),
      ],
      TOKENS,
    )
    .describe('For a limit in money, an amount such as `$20`.'),
});
export type BalanceBody = z.output<typeof LookupBody> & { readonly tokens?: number | string };
