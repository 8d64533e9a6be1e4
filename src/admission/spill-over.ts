// Decides a request again when a quota's count is spent, with the rest of its cost charged to the
// quota's overage or to its customer's credits. Each try is one atomic step, for all of its limits.

import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide, LONGEST_SHARE_RETRY_MS, type Outcome } from '../core/decision.ts';
import { isPrepaid, type Limit } from '../core/limit.ts';
import { type Charge, type Store, whenAnswered } from '../core/store.ts';
import { type Grants, hasNoCredits, hasOverage, overageOf } from './overage.ts';
import type { SettledCharge } from './settlement.ts';

/** Another try is needed only if other requests have changed the count meanwhile. */
const MAX_TRIES = 8;

/** How one charge is divided between its count and its overage. */
interface Split {
  readonly charge: Charge;
  readonly overage: Limit | undefined;
  /** What the count last said. */
  outcome: Outcome;
  fromCount: number;
  /** Set for a count that is closed or in debt, where not even a cost of 0 fits. */
  isLeftOut: boolean;
}

interface Charger {
  readonly store: Pick<Store, 'consume' | 'peek'>;
  takeBack(charges: readonly Charge[], decision: Decision): void;
}

interface SpillOptions {
  readonly grants?: Grants | undefined;
  readonly deadline?: number | undefined;
}

type Answer = Decision | Promise<Decision>;

/** A cost of 0 that is settled later fits even a spent count, so whether the count is spent must be asked first. */
const paysOnlyLater = (charge: SettledCharge): boolean =>
  charge.cost === 0 && charge.settlement?.settle !== undefined && hasOverage(charge);

/** Whether a refusal is only an estimate. Nobody is billed for overage on one. */
const isGuess = ({ unavailable, pooled, rationed }: Outcome): boolean =>
  Boolean(unavailable || pooled || rationed);

export function consumeWithOverage(
  charger: Charger,
  charges: readonly SettledCharge[],
  options: SpillOptions,
): Answer {
  const { store } = charger;
  const orSpill = (decision: Decision): Answer =>
    decision.allowed ? decision : spillOver(charger, charges, decision, options);
  const consume = (): Answer =>
    whenAnswered(store.consume(charges, options.deadline), orSpill) as Answer;
  if (!charges.some(paysOnlyLater)) return consume();
  return whenAnswered(store.peek(charges, options.deadline), ({ outcomes, at, degraded }) => {
    const isSpent = (outcome: Outcome, i: number): boolean => {
      const charge = charges[i] as SettledCharge;
      return (
        outcome.remaining === 0 &&
        !isGuess(outcome) &&
        paysOnlyLater(charge) &&
        overageOf(charge, options.grants) !== undefined
      );
    };
    if (!outcomes.some(isSpent)) return consume();
    const asRefused = outcomes.map((outcome, i) =>
      isSpent(outcome, i) ? { ...outcome, allowed: false } : outcome,
    );
    return spillOver(charger, charges, decide(asRefused, toMicroseconds(at), degraded), options);
  }) as Answer;
}

/** The answer that `consumeWithOverage` would give. */
export function peekWithOverage(
  store: Store,
  charges: readonly SettledCharge[],
  options: SpillOptions,
): Answer {
  const peek = store.peek.bind(store);
  return consumeWithOverage({ store: { consume: peek, peek }, takeBack() {} }, charges, options);
}

function spillOver(
  charger: Charger,
  charges: readonly Charge[],
  refusal: Decision,
  options: SpillOptions,
): Answer {
  const { store } = charger;
  const splits = charges.map((charge, i): Split => {
    const outcome = refusal.outcomes[i] as Outcome;
    const overage = overageOf(charge, options.grants);
    return { charge, overage, outcome, fromCount: charge.cost, isLeftOut: false };
  });
  if (!redivide(splits)) return refusal;

  const attempt = (tries: number): Answer => {
    if (splits.some(isUnfunded))
      return decide(splits.map(withoutAsking), toMicroseconds(refusal.at), refusal.degraded);
    const parts = splits.flatMap(partsOf);
    return whenAnswered(store.consume(parts, options.deadline), (decision) => {
      const outcomes = joined(splits, [...decision.outcomes]);
      const whole = decide(outcomes, toMicroseconds(decision.at), decision.degraded);
      if (tries === MAX_TRIES) return whole;
      if (!whole.allowed) return redivide(splits) ? attempt(tries + 1) : whole;
      if (!splits.some(leavesCountUnspent)) return whole;
      // A refund or a new period came between two tries, and the count goes first.
      for (const split of splits.filter(leavesCountUnspent))
        split.fromCount = Math.min(split.charge.cost, split.fromCount + split.outcome.remaining);
      charger.takeBack(parts, decision);
      return attempt(tries + 1);
    }) as Answer;
  };
  return attempt(1);
}

/** Moves the cost that each count refused to its overage, and gives whether anything moved. */
function redivide(splits: readonly Split[]): boolean {
  let isChanged = false;
  for (const split of splits) {
    const { allowed, remaining } = split.outcome;
    if (allowed || split.isLeftOut || !split.overage || isGuess(split.outcome)) continue;
    split.isLeftOut = split.fromCount === 0 || split.charge.limit.count === 0;
    split.fromCount = Math.min(remaining, Math.max(0, split.fromCount - 1));
    isChanged = true;
  }
  return isChanged;
}

function partsOf(split: Split): Charge[] {
  const { charge, overage, fromCount, isLeftOut } = split;
  const { limit, key, cost } = charge;
  if (overage === undefined || !isDivided(split)) return [charge];
  const beyond = { limit: overage, key, cost: cost - fromCount };
  return isLeftOut ? [beyond] : [{ limit, key, cost: fromCount }, beyond];
}

const isDivided = ({ charge, fromCount, isLeftOut }: Split): boolean =>
  fromCount < charge.cost || isLeftOut;

const isUnfunded = (split: Split): boolean =>
  isDivided(split) && hasNoCredits(split.overage as Limit);

/** A customer who has no credits at all is refused without another try. */
function withoutAsking(split: Split): Outcome {
  const { charge, overage, outcome, fromCount } = split;
  if (!isDivided(split)) return outcome;
  if (!isUnfunded(split)) return { ...outcome, cost: charge.cost, allowed: true, retryAfterMs: 0 };
  const refused = {
    ...outcome,
    cost: charge.cost,
    allowed: false,
    retryAfterMs: Number.POSITIVE_INFINITY,
  };
  return {
    ...refused,
    beyond: { ...refused, limit: overage as Limit, cost: charge.cost - fromCount, remaining: 0 },
  };
}

const leavesCountUnspent = ({ charge, fromCount, outcome, isLeftOut }: Split): boolean =>
  fromCount < charge.cost && !isLeftOut && outcome.remaining > 0;

/** One outcome for each charge, from those of its parts. It shows the count, whatever paid. */
function joined(splits: readonly Split[], ofParts: Outcome[]): Outcome[] {
  return splits.map((split) => {
    const { charge, isLeftOut } = split;
    if (!isLeftOut) split.outcome = ofParts.shift() as Outcome;
    if (!isDivided(split)) return split.outcome;
    const [count, beyond] = [split.outcome, ofParts.shift() as Outcome];
    const allowed = beyond.allowed && (count.allowed || isLeftOut);
    const retryAfterMs = allowed ? 0 : waitFor(charge, count, beyond);
    return {
      ...count,
      cost: charge.cost,
      allowed,
      retryAfterMs,
      beyond,
      unavailable: beyond.unavailable,
    };
  });
}

function waitFor({ limit, cost }: Charge, count: Outcome, beyond: Outcome): number {
  if (beyond.allowed) return count.retryAfterMs;
  // No wait brings credits back, unless it is only this node's share of them that is spent.
  if (isPrepaid(beyond.limit))
    return beyond.retryAfterMs <= LONGEST_SHARE_RETRY_MS
      ? beyond.retryAfterMs
      : Number.POSITIVE_INFINITY;
  if (cost > limit.capacity + beyond.limit.capacity) return Number.POSITIVE_INFINITY;
  // The rest may be more than the whole overage, and fit once the count is back.
  return Number.isFinite(beyond.retryAfterMs) ? beyond.retryAfterMs : count.resetMs;
}
