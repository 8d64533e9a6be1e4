import { allFit, Meter } from '../../algorithms/meter.ts';
import { type Decision, decide, type Outcome } from '../../core/decision.ts';
import type { Charge } from '../../core/store.ts';
import { type Batch, isLog } from './batch.ts';
import { decides, declines, type Operation, spends, Verb } from './operation.ts';
import { type Reply, ReplyReader } from './wire.ts';

export interface ReplayListener {
  /** With `sure`, it replaces what was believed, even if that was later. */
  sawTime(now: number, sure?: boolean): void;
  answered(operation: Operation, decision: Decision | undefined): void;
}

/**
 * Plays a batch on the usage that Redis found, so that figures are worked out in one place.
 * Gives each key's usage afterwards.
 */
export function replay(batch: Batch, reply: Reply, listener: ReplayListener): Meter[] {
  const reader = new ReplyReader(reply);
  const { now } = reader;
  listener.sawTime(now);
  const meters = batch.accounts.map(({ limit }) => {
    const meter = new Meter(limit);
    reader.readUsage(meter, limit);
    return meter;
  });

  const own: Meter[] = [];
  let next = 0;
  for (const operation of batch.operations) {
    const { verb, charges } = operation;
    for (let i = 0; i < charges.length; i++) {
      const { limit, cost } = charges[i] as Charge;
      const meter = meters[batch.places[next++] as number] as Meter;
      own[i] = meter;
      if (verb === Verb.reset) continue;
      if (isLog(limit)) reader.readLogSummary(meter, cost);
      if (verb === Verb.adjust) meter.adjust(cost, operation.chargedAt);
      if (verb === Verb.restore) meter.adjust(Math.max(0, Math.min(cost, meter.available())), now);
    }
    listener.answered(operation, decides(verb) ? decideOn(own, operation, now) : undefined);
  }
  return meters;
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
