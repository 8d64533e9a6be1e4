// What the API answers about limits and their keys. Counters are this node's totals since it started.

import { z } from 'zod';
import {
  amount,
  currency,
  flag,
  list,
  number,
  type Of,
  object,
  scope,
  text,
  whole,
} from './shapes.ts';

const outcomes = { allowed: whole, refused: whole };

export const LimitStatus = object({
  name: text,
  algorithm: text,
  summary: text,
  currency,
  by: list(text),
  fingerprints: list(text).describe('Those of `by` whose values are kept only as fingerprints.'),
  shadow: flag,
  plans: list(text),
  takesCredits: flag.describe('Whether credits follow its count, under any plan.'),
  ...outcomes,
  enforced: whole.describe('`refused` is this or `wouldRefuse`, as `shadow` now stands.'),
  wouldRefuse: whole,
  fill: list(whole).describe('Decisions by what they left: nothing, up to 10%, and so on.'),
  globalFill: number.nullable(),
});
export type LimitStatus = Of<typeof LimitStatus>;

export const QueueStatus = object({
  limit: text,
  upstream: text,
  phase: z.enum(['fixed', 'open', 'ramp', 'hold']),
  seats: number,
  seatsTaken: whole,
  waiting: whole,
  maxWaitMs: number,
  latencyMs: number,
  waited: whole.describe('The requests that waited and then got a seat.'),
  waitedMs: number,
  turnedAway: whole,
  heaviest: list(
    object({ key: text, weight: number, share: number, seats: whole, waiting: whole }),
  ),
}).describe('The seats that one fair queue has for one upstream.');
export type QueueStatus = Of<typeof QueueStatus>;

export const Status = object({
  now: number,
  node: object({ name: text, workers: whole, startedAt: number }),
  role: z.enum(['viewer', 'support', 'admin']).describe("That of the caller's token."),
  store: object({
    kind: z.enum(['memory', 'redis']),
    degraded: flag,
    nodes: whole,
    calls: whole,
    callSeconds: number,
    errors: whole,
  }),
  database: object({
    kind: z.enum(['postgres', 'state', 'none']),
    away: flag,
    unsaved: whole.describe('The requests whose usage it does not have yet.'),
  }),
  requests: object(outcomes),
  rejections: z.record(text, whole).describe('Those turned away other than by a limit, by code.'),
  reloadError: text.nullable(),
  limits: list(LimitStatus),
  queues: list(QueueStatus),
});
export type Status = Of<typeof Status>;

export const TopEntry = object({
  limit: text.describe('In `turnedAway`, it is empty unless a `global` limit was the cause.'),
  key: text,
  count: number,
  currency,
  cause: text.optional().describe('Only in `turnedAway`. It is as in a refusal.'),
  otherLimits: whole.optional().describe('With `distinct`, how many more limits have this key.'),
  total: number
    .optional()
    .describe('With `distinct`, its refusals under all limits, by which it is ranked.'),
});
export type TopEntry = Of<typeof TopEntry>;

export const Top = object({
  windowSeconds: whole,
  refused: list(TopEntry),
  wouldRefuse: list(TopEntry),
  turnedAway: list(TopEntry),
  heaviest: list(TopEntry),
});
export type Top = Of<typeof Top>;

export const Balance = object({
  limit: text,
  key: text,
  plan: text.nullable(),
  planSeenAt: number.optional().describe('For a plan that tokens name, when it was last seen.'),
  planIsUnknown: flag.optional(),
  hasOwnNumbers: flag.optional().describe("Set where a customer's own numbers outrank the plan's."),
  algorithm: text,
  shadow: flag,
  startsEmpty: flag,
  slots: flag.describe('Whether it counts requests in flight, which no reset or top-up changes.'),
  unlimited: flag,
  currency,
  capacity: amount.nullable().describe('Null when unlimited, as is `remaining`.'),
  remaining: amount.nullable(),
  resetMs: number,
  debt: amount,
  overage: amount.optional().describe('The tokens that went beyond the count in this period.'),
  credits: amount.optional().describe('The credits that are left, where those follow the count.'),
  refuses: flag.describe("Whether it has no room for a request of the limit's usual cost."),
  bannedUntil: number.optional().describe('In epoch milliseconds, while its limit has banned it.'),
});
export type Balance = Of<typeof Balance>;

export const Change = object({
  currency,
  before: amount,
  after: amount,
  given: amount.optional().describe("How many of a top-up's tokens there was room for."),
  repeated: flag
    .optional()
    .describe('Set if an earlier request with this Idempotency-Key made it.'),
}).describe('What a reset or a top-up did. A balance in debt is negative.');
export type Change = Of<typeof Change>;

export const Balances = object({
  scope,
  degraded: flag,
  balances: list(Balance),
  change: Change.optional(),
  unused: flag.optional().describe('For a look-up, whether nothing is spent under the key.'),
  similar: list(text).optional().describe('The names that are close to an unused key.'),
  callerBannedUntil: number.optional().describe('When a ban from `/api/bans` on this caller ends.'),
});
export type Balances = Of<typeof Balances>;
