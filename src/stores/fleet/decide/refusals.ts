// Remembers for up to a second which keys Redis has refused, so that a flood on one key is refused
// from its last seen usage and need not reach Redis.

import { type Clock, MILLISECOND, SECOND } from '../../../core/clock.ts';
import type { Decision } from '../../../core/decision.ts';
import { hasSlots } from '../../../core/limit.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { isLong } from '../../short-key.ts';
import { ExpiringMap } from '../expiring-map.ts';

const LONGEST_MEMORY = SECOND;
const MAX_REFUSALS = 100_000;
// A refusal keeps its request's keys in full, so fewer with long keys are remembered.
const MAX_LONG_REFUSALS = 2000;
const MAX_OTHER_REQUESTS = 4;

interface Refusal {
  readonly charge: Charge;
  readonly until: number;
  /** The last whole request that Redis refused for it. */
  request: readonly Charge[];
  /**
   * How many different requests with this key may still go to Redis. Their other limits may have a
   * longer wait, which only Redis can tell.
   */
  lookups: number;
}

export class Refusals {
  /** While this is set, there is no need to call `covers` or `forgetLogs`. */
  isEmpty = true;
  private readonly refusals = new ExpiringMap<Refusal>(LONGEST_MEMORY);

  constructor(private readonly clock: Clock) {}

  /**
   * Redis summarises a sliding log for one cost. So after any other answer on a log, the last seen
   * usage can no longer repeat its refusal.
   */
  forgetLogs(charges: readonly Charge[]): void {
    this.forget(charges.filter(({ limit }) => limit.algorithm.keepsLog));
  }

  note(charges: readonly Charge[], { outcomes }: Decision): void {
    const now = this.now();
    const most = charges.some(({ key }) => isLong(key)) ? MAX_LONG_REFUSALS : MAX_REFUSALS;
    charges.forEach((charge, i) => {
      const waitMs = outcomes[i]?.retryAfterMs ?? 0;
      const { limit } = charge;
      if (waitMs === 0 || limit.shadow || limit.countsRefused || hasSlots(limit)) return;
      const known = this.find(charge, now);
      if (known) known.request = charges;
      else if (this.refusals.size < most) {
        const until = now + Math.min(waitMs * MILLISECOND, LONGEST_MEMORY);
        this.isEmpty = false;
        this.refusals.set(charge, { charge, until, request: charges, lookups: MAX_OTHER_REQUESTS });
      }
    });
  }

  /** Whether Redis has just refused such a request, so that the last seen usage can answer it. */
  covers(charges: readonly Charge[]): boolean {
    const now = this.now();
    this.isEmpty = this.refusals.size === 0;
    return charges.some((charge) => {
      const refusal = this.find(charge, now);
      return refusal && (isSame(refusal.request, charges) || refusal.lookups-- <= 0);
    });
  }

  forget(accounts: readonly Account[]): void {
    for (const account of accounts) this.refusals.delete(account);
  }

  private find(charge: Charge, now: number): Refusal | undefined {
    const refusal = this.refusals.get(charge);
    if (refusal === undefined || now >= refusal.until) return undefined;
    return charge.limit === refusal.charge.limit && charge.cost >= refusal.charge.cost
      ? refusal
      : undefined;
  }

  private now(): number {
    const now = this.clock();
    this.refusals.age(now);
    return now;
  }
}

function isSame(these: readonly Charge[], those: readonly Charge[]): boolean {
  return (
    these.length === those.length &&
    these.every(({ limit, key, cost }, i) => {
      const other = those[i] as Charge;
      return limit === other.limit && key === other.key && cost === other.cost;
    })
  );
}
