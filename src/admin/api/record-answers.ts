// What the API answers about customers and the fleet. Times are in ISO 8601.

import { z } from 'zod';
import { EVENT_TYPES } from '../../core/customer-event.ts';
import {
  amount,
  currency,
  flag,
  list,
  next,
  number,
  type Of,
  object,
  scope,
  text,
  whole,
} from './shapes.ts';

const metadata = z.record(text, z.unknown());
const counts = z.record(text, whole);
const amounts = z.record(text, amount);
const currencies = z
  .record(text, text)
  .optional()
  .describe('The currency of each limit that is in money.');
const period = object({ from: text, to: text });

export const Ban = object({
  id: text,
  until: text,
  ip: text.optional(),
  isRange: flag.optional().describe('In a list, set where only an admin may lift it.'),
  consumer: text.optional(),
  tenant: text.optional(),
  reason: text.optional(),
  limit: text.optional().describe('With `key`, for a ban that a limit made.'),
  key: text.optional(),
});
export type Ban = Of<typeof Ban>;

const place = {
  next,
  previous: text.nullable().describe('The `after` of the page before. It is empty for the first.'),
  skipped: whole.describe('How many come before this page.'),
  total: whole.describe('How many match, on all the pages.'),
};

const customer = {
  name: text,
  plan: text.nullable(),
  limits: z
    .record(text, z.unknown())
    .describe("Numbers by the limit's name, on top of the plan's."),
  until: text.nullable().describe('When `limits` lapse.'),
  billingAnchor: text.nullable(),
  timeZone: text.describe('The zone in which its billing day is counted.'),
  period: period.describe("Its running billing period. A consumer's is that of its tenant."),
  next: object({ plan: text.nullable(), at: text }).nullable(),
  metadata,
  source: z.enum(['api', 'policy']).describe('Those in the policy file are read-only.'),
  bans: list(Ban)
    .optional()
    .describe('In a GET, any bans on it or on its tenant, the longest first.'),
};

export const Tenant = object(customer);
export type Tenant = Of<typeof Tenant>;

export const ApiKey = object({
  id: text,
  createdAt: text.nullable(),
  expiresAt: text.nullable(),
  paused: flag,
});
export type ApiKey = Of<typeof ApiKey>;

export const Consumer = object({
  ...customer,
  tenant: text.nullable(),
  tenantLimits: customer.limits
    .optional()
    .describe("Its tenant's own numbers, while there are any."),
  keys: list(ApiKey),
});
export type Consumer = Of<typeof Consumer>;

export const IssuedKey = object({
  id: text,
  key: text.optional().describe('Shown this once, and only if Weirgate made it.'),
});
export type IssuedKey = Of<typeof IssuedKey>;

export const Tenants = object({ tenants: list(Tenant), ...place });
export type Tenants = Of<typeof Tenants>;

export const Consumers = object({ consumers: list(Consumer), ...place });
export type Consumers = Of<typeof Consumers>;

export const Bans = object({ bans: list(Ban), ...place });
export type Bans = Of<typeof Bans>;

export const UsageRow = object({
  day: text.optional(),
  from: text.optional().describe('With `period`, in place of `day`: its start.'),
  to: text.optional().describe('The start of the next period.'),
  tenant: text.nullable(),
  consumer: text.nullable().optional(),
  allowed: whole,
  refused: whole,
  tokens: counts,
  spend: amounts.optional().describe('What each limit in money charged.'),
  overage: amounts
    .optional()
    .describe('Of those tokens or that money, what went beyond the count, to be billed.'),
  credits: amounts.optional().describe('Of those tokens or that money, what credits paid for.'),
  cost: amounts.optional().describe('What the calls to each model cost.'),
  currency: text.optional().describe('That of the money in the row, if it has any.'),
  metadata: metadata.optional(),
});
export type UsageRow = Of<typeof UsageRow>;

export const Usage = object({ usage: list(UsageRow), next: next.optional() });

export const Audit = object({
  changes: list(
    object({
      id: text,
      at: text,
      by: text.nullable().describe('The name of the token that was used.'),
      peer: text.nullable(),
      action: text,
      details: z.record(text, z.unknown()),
    }),
  ),
  next,
});
export type Audit = Of<typeof Audit>;

export const Granted = object({
  id: text,
  credits: amounts.describe("The balances, by the limit's name."),
  currencies,
});
export type Granted = Of<typeof Granted>;

export const Credits = object({
  credits: amounts.describe("The balances, by the limit's name."),
  currencies,
  spent: amounts.describe('All that was ever spent. The grants less this are the balance.'),
  ledger: list(
    object({
      id: text,
      limit: text,
      amount,
      currency,
      reason: text.nullable(),
      at: text,
      by: text.nullable(),
    }),
  ).describe('The grants, the oldest first.'),
  next,
});
export type Credits = Of<typeof Credits>;

export const CustomerEvent = object({
  id: text,
  type: z.enum(EVENT_TYPES),
  timestamp: text,
  data: metadata,
});
export type CustomerEvent = Of<typeof CustomerEvent>;

export const Events = object({
  events: list(
    object({
      ...CustomerEvent.shape,
      position: text.describe('As `after`, it gives the later events.'),
    }),
  ),
  next,
});
export type Events = Of<typeof Events>;

export const Delivery = object({
  event: CustomerEvent,
  webhook: text.describe('Its host, and a hash of its URL.'),
  isInPolicy: flag.describe('If not, nothing is tried until a retry.'),
  attempts: whole,
  error: text.nullable(),
  nextTryAt: text,
});
export type Delivery = Of<typeof Delivery>;

export const Deliveries = object({ deliveries: list(Delivery), total: whole });
export type Deliveries = Of<typeof Deliveries>;

export const Retried = object({ retried: whole });
export type Retried = Of<typeof Retried>;

export const Imported = object({ read: whole, imported: whole });
export type Imported = Of<typeof Imported>;

export const Refusal = object({
  arrivedAt: text,
  requestId: text,
  traceId: text.optional(),
  address: text,
  method: text,
  host: text,
  path: text,
  cause: text.describe(
    '`rate-limited`, `never-fits`, `store-unavailable`, `table-full`, `overloaded`, `out-of-credits`, or the code of the answer.',
  ),
  consumer: text.optional(),
  tenant: text.optional(),
  plan: text.optional(),
  limitedBy: text.optional(),
  retryAfterMs: number.nullable().optional(),
  delayMs: number.optional(),
  degraded: flag.optional(),
  limits: list(
    object({
      limit: text,
      key: text,
      currency,
      cost: amount,
      overage: amount.optional(),
      allowed: flag,
      remaining: amount,
      banned: flag.optional(),
      shadow: flag.optional(),
    }),
  ),
  queues: list(
    object({
      limit: text,
      key: text,
      weight: number,
      priority: z.enum(['high', 'normal', 'low']),
      shadow: flag.optional(),
      result: z
        .enum(['seated', 'left', 'waiting', 'waited-too-long', 'over-share', 'queue-full'])
        .optional(),
      waitedMs: number.optional(),
      seats: number.optional(),
      waiting: whole.optional(),
    }),
  )
    .optional()
    .describe('The fair queues that it came to, as in the decision log.'),
});
export type Refusal = Of<typeof Refusal>;

export const Refusals = object({ scope, refusals: list(Refusal) });
export type Refusals = Of<typeof Refusals>;

export const FleetNode = object({
  id: text,
  name: text,
  version: text,
  startedAt: text,
  policyHash: text,
  reloadError: text.nullable(),
  isThis: flag,
  pid: whole.optional(),
  addresses: z
    .record(text, text)
    .optional()
    .describe('Where it listens, by the name of each listener.'),
  policyLoadedAt: text.optional().describe('When it took up a policy with this hash.'),
  needsRestart: list(text).optional().describe('The changed settings that wait for a restart.'),
  reportedAt: text.optional(),
}).describe('A process of an earlier version lacks the optional fields.');
export type FleetNode = Of<typeof FleetNode>;

export const Nodes = object({
  scope,
  nodes: list(FleetNode),
  lost: list(FleetNode).describe(
    'Those that stopped reporting in the last 15 minutes, without shutting down.',
  ),
});
export type Nodes = Of<typeof Nodes>;
