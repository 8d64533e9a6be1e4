import { type Clock, MILLISECOND, SECOND } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import { hasSlots } from '../../core/limit.ts';
import type { Account, Charge } from '../../core/store.ts';
import { isLong } from '../short-key.ts';
import { Generations } from './generations.ts';
import { type Operation, type Result, Verb } from './operation.ts';

const LONGEST_MEMORY = SECOND;
const MAX_REFUSALS = 100_000;
// A refusal holds its request's keys whole.
const MAX_LONG_REFUSALS = 2000;
const LOOKUPS = 4;

interface Refusal {
  readonly charge: Charge;
  readonly until: number;
  /** The last whole request that Redis refused for it. */
  request: readonly Charge[];
  /** How many other requests may still go to Redis, whose other limits may have a longer wait. */
  lookups: number;
}

/** Remembers which keys Redis has just refused, so that a flood on them need not reach it. */
export class Refusals {
  private readonly refusals = new Generations<Refusal>(LONGEST_MEMORY);

  constructor(private readonly clock: Clock) {}

  get size(): number {
    return this.refusals.size;
  }

  /** Takes in what Redis has answered. */
  update({ verb, charges }: Operation, result: Result): void {
    if (verb === Verb.consume && !(result as Decision).allowed) {
      this.note(charges, result as Decision);
    } else if (this.size > 0) {
      // What was just seen of a log holds for this cost, and no longer for the one that was refused.
      this.forget(charges.filter(({ limit }) => limit.algorithm.keepsLog));
    }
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
        this.refusals.set(charge, { charge, until, request: charges, lookups: LOOKUPS });
      }
    });
  }

  /** Whether what this node last saw is good enough to refuse the request by. */
  covers(charges: readonly Charge[]): boolean {
    if (this.refusals.size === 0) return false;
    const now = this.now();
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
