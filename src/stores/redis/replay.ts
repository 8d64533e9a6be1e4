import { allFit, Meter } from '../../algorithms/meter.ts';
import { type Decision, decide, type Outcome } from '../../core/decision.ts';
import { isBucket } from '../../core/limit-options.ts';
import type { Charge } from '../../core/store.ts';
import type { Balance } from '../sync/central.ts';
import { type Batch, isLog } from './batch.ts';
import { decides, declines, type Operation, type Result, spends, Verb } from './operation.ts';
import { type Reply, ReplyReader } from './wire.ts';

export interface ReplayListener {
  /** With `sure`, it replaces what was believed, even if that was later. */
  sawTime(now: number, sure?: boolean): void;
  answered(operation: Operation, result: Result): void;
}

/**
 * Plays a batch on the usage that Redis found, so that figures are worked out in one place.
 * Gives each key's usage afterwards.
 */
export function replay(
  batch: Batch,
  reply: Reply,
  listener: ReplayListener,
): (Meter | undefined)[] {
  const reader = new ReplyReader(reply);
  const { now } = reader;
  listener.sawTime(now);
  const held: number[] = [];
  const meters = batch.accounts.map(({ limit }) => {
    const meter = new Meter(limit);
    held.push(reader.readUsage(meter, limit));
    return meter;
  });

  const own: Meter[] = [];
  let next = 0;
  let restored: Set<number> | undefined;
  for (const operation of batch.operations) {
    const { verb, charges } = operation;
    let balance: Balance | undefined;
    for (let i = 0; i < charges.length; i++) {
      const { limit, cost } = charges[i] as Charge;
      const place = batch.places[next++] as number;
      const meter = meters[place] as Meter;
      own[i] = meter;
      restored?.delete(place);
      if (isLog(limit) && verb !== Verb.reset) reader.readLogSummary(meter, cost);
      if (verb === Verb.adjust) {
        const unheld = Math.max(0, meter.used - (held[place] as number));
        const leased = held[place] && isBucket(limit.algorithm);
        meter.adjust(leased ? Math.max(cost, -unheld) : cost, operation.chargedAt);
      } else if (verb === Verb.restore) {
        restored ??= new Set();
        restored.add(place);
        meter.adjust(Math.max(0, Math.min(cost, meter.available())), now);
      } else if (verb === Verb.lease || verb === Verb.report) {
        balance = reader.readBalance(meter);
        held[place] = balance.held;
      }
    }
    listener.answered(operation, decides(verb) ? decideOn(own, operation, now) : balance);
  }
  // Other nodes may not have written theirs back yet, so a write-back alone shows no true balance.
  return restored
    ? meters.map((meter, place) => (restored.has(place) ? undefined : meter))
    : meters;
}

function decideOn(meters: Meter[], { verb, charges }: Operation, now: number): Decision {
  const fits = !declines(verb) && allFit(meters, charges);
  const outcomes = new Array<Outcome>(charges.length);
  let time = now;
  for (let i = 0; i < charges.length; i++) {
    const meter = meters[i] as Meter;
    const outcome = meter.settle((charges[i] as Charge).cost, fits, spends(verb));
    outcomes[i] = meter.at > now ? delayed(outcome, meter.at - now) : outcome;
    time = Math.max(time, meter.at);
  }
  return decide(outcomes, time, false);
}

/** For a key that was written before Redis's clock stepped back, and must wait for it to return. */
function delayed(outcome: Outcome, microseconds: number): Outcome {
  const later = (ms: number): number => ms && ms + Math.ceil(microseconds / 1000);
  return { ...outcome, retryAfterMs: later(outcome.retryAfterMs), resetMs: later(outcome.resetMs) };
}
