import { Meter } from '../../algorithms/meter.ts';
import type { Clock } from '../../core/clock.ts';
import { type Decision, decide, type Outcome } from '../../core/decision.ts';
import type { Account, Charge } from '../../core/store.ts';
import type { LastSeen } from './last-seen.ts';
import { Ledger } from './ledger.ts';

export const FAILURE_MODES = ['local', 'allow', 'deny'] as const;
export type FailureMode = (typeof FAILURE_MODES)[number];

const DENIED_RETRY_MS = 1000;

export interface LocalRequest {
  /** False for a peek. */
  readonly spend: boolean;
  readonly refusedElsewhere: boolean;
  /** Whether Redis will never hear of it, unless it is written back. */
  readonly owed: boolean;
}

/**
 * Decides while Redis is away. It keeps the last balance that this node saw of each key, and charges
 * that N times the cost: so each of N nodes gets 1/N of the balance and of the refill.
 */
export class Outage {
  readonly seen: LastSeen;
  readonly ledger: Ledger;
  private readonly mode: FailureMode;
  private readonly clock: Clock;
  private readonly fleetSize: () => number;

  constructor(mode: FailureMode, clock: Clock, fleetSize: () => number, seen: LastSeen) {
    this.mode = mode;
    this.clock = clock;
    this.fleetSize = fleetSize;
    this.seen = seen;
    this.ledger = new Ledger(this.seen);
  }

  decide(charges: readonly Charge[], request: LocalRequest): Decision {
    if (this.mode === 'local') return this.decideOnShares(charges, request);
    const now = this.clock();
    return decide(
      charges.map((charge) => this.withoutUsage(charge, now)),
      now,
      true,
    );
  }

  adjust(charges: readonly Charge[], chargedAt: number | undefined, owed: boolean): void {
    if (this.mode !== 'local') return;
    const nodes = this.fleetSize();
    this.seen.store.adjust(
      charges.map((charge) => ({ ...charge, cost: charge.cost * nodes })),
      chargedAt,
    );
    if (owed) for (const charge of charges) this.ledger.add(charge, nodes);
  }

  reset(accounts: readonly Account[], owed: boolean): void {
    this.seen.store.reset(accounts);
    if (owed) for (const account of accounts) this.ledger.reset(account);
  }

  private decideOnShares(
    charges: readonly Charge[],
    { spend, refusedElsewhere, owed }: LocalRequest,
  ): Decision {
    const nodes = this.fleetSize();
    // A whole bucket always fits one request. The rest of its price becomes debt, to keep the rate.
    const upFront = charges.map(({ limit, key, cost }) => {
      const most = Math.max(cost, limit.capacity + limit.queue);
      return { limit, key, cost: Math.min(cost * nodes, most) };
    });
    const { allowed, outcomes } = this.seen.store.decide(upFront, spend, refusedElsewhere);
    const shares = outcomes.map((outcome, i): Outcome => {
      const charge = charges[i] as Charge;
      const paid = charge.limit.countsRefused || (allowed && !refusedElsewhere && outcome.allowed);
      if (spend && paid) {
        const rest = charge.cost * nodes - outcome.cost;
        if (rest > 0) this.seen.store.adjust([{ ...charge, cost: rest }]);
        if (owed) this.ledger.add(charge, nodes);
      }
      return { ...outcome, cost: charge.cost, remaining: Math.floor(outcome.remaining / nodes) };
    });
    return decide(shares, this.clock(), true);
  }

  /** A cost that can never fit needs no store to refuse it. */
  private withoutUsage({ limit, cost }: Charge, now: number): Outcome {
    const meter = new Meter(limit);
    meter.at = now;
    const outcome = meter.decline(cost);
    if (this.mode === 'allow' || !outcome.allowed) return outcome;
    return {
      ...outcome,
      allowed: false,
      remaining: 0,
      retryAfterMs: DENIED_RETRY_MS,
      unavailable: true,
    };
  }
}
