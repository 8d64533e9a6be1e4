import { MILLISECOND } from './clock.ts';
import { isPrepaid, type Limit } from './limit.ts';

/** Retry-After is kept this short when only a node's share is empty, since Redis may be back at any moment. */
export const LONGEST_SHARE_RETRY_MS = 5000;

/** What one limit says about one request. */
export interface Figures {
  /** Whether this limit has room. A shadow limit says what it would have done. */
  readonly allowed: boolean;
  /** The most tokens that a key can hold. */
  readonly capacity: number;
  /** Whole tokens left, never negative. */
  readonly remaining: number;
  /** The least wait after which the cost fits: 0 when it fits now, `Infinity` when it never will. */
  readonly retryAfterMs: number;
  /** The time until the key is as good as unused. */
  readonly resetMs: number;
  /** How long a queued request must wait before it proceeds. */
  readonly delayMs: number;
}

/** A store's answer to one charge. */
export interface Outcome extends Omit<Figures, 'capacity'> {
  readonly limit: Limit;
  readonly cost: number;
  /** Set when it refuses only because its store is away. */
  readonly unavailable?: true;
  /** Set when it refuses because the key is banned. */
  readonly banned?: true;
  /** Set when a full table has only an estimate of the key's usage, which may be that of other keys. */
  readonly pooled?: true;
  /** Set when a node without Redis refuses for a cap on its share, and the count may well have room. */
  readonly rationed?: true;
  /** Set when the count was spent: what overage or credits said to the rest of the cost. */
  readonly beyond?: Outcome;
  /** Set when a request was decided in parts: the one that has this charge's own time. */
  readonly part?: Decision;
}

/**
 * `never-fits` means that the cost is more than the limit could ever admit, and `store-unavailable`
 * that Redis is away and `onFailure` is `deny`. `table-full` means that memory holds `maxKeys` keys,
 * and cannot tell this one from an evicted key that had spent its limit. `overloaded` means that a fair queue had no seat.
 * `out-of-credits` comes only from a gateway's policy.
 */
export type RefusalReason =
  | 'rate-limited'
  | 'overloaded'
  | 'never-fits'
  | 'store-unavailable'
  | 'table-full'
  | 'out-of-credits';

/** The answer to one request, over all of its limits. Shadow limits show only in `limits`. */
export class Decision<Name extends string = string> {
  readonly allowed: boolean;
  /** Whole tokens left in the tightest limit, the one with the least remaining ÷ cost. */
  readonly remaining: number;
  /** When refused, the least wait after which every limit fits, or `Infinity`. Otherwise 0. */
  readonly retryAfterMs: number;
  /** The time until the tightest limit is as good as unused. */
  readonly resetMs: number;
  /** When queued, how long the request must wait before it proceeds. Otherwise 0. */
  readonly delayMs: number;
  /** When refused, the limit that needs the longest wait. */
  readonly limitedBy: Name | undefined;
  readonly reason: RefusalReason | undefined;
  /** Whether a shared store was away, so that this was decided without it. */
  readonly degraded: boolean;
  /** When it was decided, in epoch milliseconds on the store's clock. */
  readonly at: number;
  // With one limit, the figures above are its outcome, so only these two need keeping.
  readonly #parts: Limit | readonly Outcome[];
  readonly #cost: number;

  /** @internal `summary` speaks for all the `parts`, which `decide` sees to. */
  constructor(summary: Outcome, time: number, degraded: boolean, parts?: readonly Outcome[]) {
    this.allowed = summary.allowed;
    this.remaining = summary.remaining;
    this.retryAfterMs = summary.retryAfterMs;
    this.resetMs = summary.resetMs;
    this.delayMs = summary.delayMs;
    this.limitedBy = summary.allowed ? undefined : (summary.limit.name as Name);
    this.reason = summary.allowed ? undefined : reasonOf(summary);
    this.degraded = degraded;
    this.at = time / MILLISECOND;
    this.#parts = parts ?? summary.limit;
    this.#cost = summary.cost;
  }

  /** The figures of each limit, by name. */
  get limits(): Record<Name, Figures> {
    const entries = this.outcomes.map(
      ({
        limit,
        cost,
        unavailable,
        banned,
        pooled,
        rationed,
        beyond,
        part,
        ...figures
      }): [string, Figures] => [limit.name, { ...figures, capacity: limit.capacity }],
    );
    return Object.fromEntries(entries) as Record<Name, Figures>;
  }

  /** @internal One for each charge, in the order given. */
  get outcomes(): readonly Outcome[] {
    if (!('id' in this.#parts)) return this.#parts;
    const { allowed, remaining, retryAfterMs, resetMs, delayMs } = this;
    return [
      { limit: this.#parts, cost: this.#cost, allowed, remaining, retryAfterMs, resetMs, delayMs },
    ];
  }

  toJSON(): object {
    return { ...this, limits: this.limits };
  }
}

/** Joins the outcomes of a request's limits, of which there is at least one. */
export function decide(outcomes: readonly Outcome[], time: number, degraded: boolean): Decision {
  const first = outcomes[0] as Outcome;
  if (outcomes.length === 1 && !first.limit.shadow)
    return new Decision(first, time, degraded, outcomes);

  const tightest = tightestOf(outcomes);
  let blocker: Outcome | undefined;
  let delayMs = 0;
  for (let i = 0; i < outcomes.length; i++) {
    const outcome = outcomes[i] as Outcome;
    if (outcome.limit.shadow) continue;
    if (outcome.retryAfterMs > (blocker?.retryAfterMs ?? 0)) blocker = outcome;
    if (outcome.delayMs > delayMs) delayMs = outcome.delayMs;
  }
  if (tightest?.delayMs === delayMs && !blocker)
    return new Decision(tightest, time, degraded, outcomes);
  const { limit, cost, unavailable, banned, pooled, beyond } = blocker ?? first;
  const summary: Outcome = {
    limit,
    cost,
    unavailable,
    banned,
    pooled,
    beyond,
    allowed: blocker === undefined,
    remaining: tightest?.remaining ?? Number.POSITIVE_INFINITY,
    retryAfterMs: blocker?.retryAfterMs ?? 0,
    resetMs: tightest?.resetMs ?? 0,
    delayMs,
  };
  return new Decision(summary, time, degraded, outcomes);
}

/** The enforced limit with room for the fewest such requests; of equals, the slowest to reset. */
export function tightestOf(outcomes: readonly Outcome[]): Outcome | undefined {
  let tightest: Outcome | undefined;
  for (let i = 0; i < outcomes.length; i++) {
    const outcome = outcomes[i] as Outcome;
    if (outcome.limit.shadow || outcome.limit.fairQueue) continue;
    if (tightest === undefined || isTighter(outcome, tightest)) tightest = outcome;
  }
  return tightest;
}

function isTighter(outcome: Outcome, other: Outcome): boolean {
  const spare = outcome.remaining * (other.cost || 1) - other.remaining * (outcome.cost || 1);
  return spare < 0 || (spare === 0 && outcome.resetMs > other.resetMs);
}

function reasonOf(blocker: Outcome): RefusalReason {
  if (blocker.limit.fairQueue) return 'overloaded';
  if (blocker.unavailable) return 'store-unavailable';
  if (blocker.retryAfterMs === Number.POSITIVE_INFINITY)
    return blocker.beyond && isPrepaid(blocker.beyond.limit) ? 'out-of-credits' : 'never-fits';
  return blocker.pooled && !blocker.banned ? 'table-full' : 'rate-limited';
}

/** @internal What takes back the charges that an admitted request paid. */
export function refundsOf<Charge extends { readonly cost: number }>(
  charges: readonly Charge[],
  { outcomes }: Decision,
): Charge[] {
  const paid = charges.filter(({ cost }, i) => cost > 0 && outcomes[i]?.allowed);
  return paid.map((charge) => ({ ...charge, cost: -charge.cost }));
}
