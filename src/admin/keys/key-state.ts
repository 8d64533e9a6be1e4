import { Bans } from '../../admission/bans.ts';
import { extrasOf, shownExtras } from '../../admission/overage.ts';
import { hasSlots, UNLIMITED } from '../../core/limit.ts';
import { numberOf } from '../../core/money.ts';
import type { Store } from '../../core/store.ts';
import { isInFleet } from '../../core/store-roles.ts';
import type { Context } from '../api/call.ts';
import type { Balance, Balances } from '../api/node-answers.ts';
import type { Candidate } from './key-finder.ts';

/** What the store has for one candidate. */
export interface KeyState {
  readonly candidate: Candidate;
  readonly balance: Balance;
  /** What is left, less any debt. Unlike the balance, it has money in millionths. */
  readonly net: number;
  readonly degraded: boolean;
  /** Whether requests have surely been charged to this key. */
  readonly inUse: boolean;
}

export async function keyStateOf(
  { store, live }: Context,
  candidate: Candidate,
): Promise<KeyState> {
  const { rule, key, plan = null, allowance, planIsOpen, planSeenAt } = candidate;
  const { name, algorithm, shadow, currency } = rule.limit;
  const slots = hasSlots(rule.limit);
  const planIsUnknown = planIsOpen || undefined;
  const about = {
    limit: name,
    key,
    plan,
    planSeenAt,
    planIsUnknown,
    hasOwnNumbers: candidate.hasOwnNumbers || undefined,
    algorithm: algorithm.name,
    slots,
    shadow,
    currency,
  };
  if (allowance === UNLIMITED) {
    const figures = { capacity: null, remaining: null, resetMs: 0, debt: 0 };
    const balance = { ...about, unlimited: true, ...figures, refuses: false, startsEmpty: false };
    return { candidate, balance, net: 0, degraded: false, inUse: false };
  }
  const { capacity, startsEmpty, queue } = allowance;
  const account = { limit: allowance, key };
  const { remaining, resetMs, degraded, ...state } = await store.inspect(account);
  const debt = slots ? 0 : state.debt;
  const bannedUntil = Bans.of(store)?.inForce(account)?.until;
  const isBanned = bannedUntil !== undefined;
  const extras = await extrasOf(store, account, live.ledgers);
  const { room } = extras;
  const refuses =
    isBanned ||
    Math.max(0, remaining - debt + queue) + room < (slots || currency ? 1 : rule.cost) ||
    (room === 0 && debt > queue);
  const figures = {
    capacity: numberOf(allowance, capacity),
    remaining: numberOf(allowance, remaining),
    resetMs,
    debt: numberOf(allowance, debt),
    bannedUntil,
    ...shownExtras(allowance, extras),
  };
  return {
    candidate,
    balance: { ...about, unlimited: false, ...figures, refuses, startsEmpty },
    net: remaining - debt,
    degraded,
    inUse: (resetMs > 0 && !startsEmpty) || isBanned || Boolean(extras.credits || extras.overage),
  };
}

export function balancesOf(store: Store, states: readonly KeyState[]): Balances {
  const degraded = states.some((each) => each.degraded);
  return {
    scope: isInFleet(store) && !degraded ? 'fleet' : 'node',
    degraded,
    balances: states.map(({ balance }) => balance),
  };
}
