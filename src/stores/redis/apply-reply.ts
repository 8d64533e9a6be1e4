import { allFit, Meter } from '../../algorithms/meter.ts';
import { type Decision, decide, type Outcome } from '../../core/decision.ts';
import type { Charge } from '../../core/store.ts';
import type { BackendListener } from '../fleet/backend.ts';
import {
  decides,
  declines,
  type Operation,
  type SharedUsage,
  spends,
  Verb,
} from '../fleet/operation.ts';
import { type Batch, isLog } from './batch.ts';
import type { ReplyReader } from './wire.ts';

/** Plays a batch on the usage that Redis found, so that figures are worked out in one place. */
export function applyReply(batch: Batch, reader: ReplyReader, listener: BackendListener): void {
  const { now } = reader;
  const held: number[] = [];
  /** Until a key's first operation, when it was written. */
  const writtenAt: (number | undefined)[] = [];
  const meters = batch.accounts.map(({ limit }) => {
    const meter = new Meter(limit);
    held.push(reader.readUsage(meter, limit));
    writtenAt.push(reader.writtenAt);
    return meter;
  });

  const own: Meter[] = [];
  let next = 0;
  for (const operation of batch.operations) {
    const { verb, charges } = operation;
    let balance: SharedUsage | undefined;
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i] as Charge;
      const { limit, cost } = charge;
      const place = batch.places[next++] as number;
      const meter = meters[place] as Meter;
      own[i] = meter;
      if (verb === Verb.reset) continue;
      if (isLog(limit)) reader.readLogSummary(meter, cost);
      const at = writtenAt[place];
      if (at !== undefined && verb !== Verb.putBack) {
        listener.found(charge, meter, isLog(limit) ? reader.writtenAt : at);
      }
      writtenAt[place] = undefined;
      if (verb === Verb.adjust) {
        const unheld = Math.max(0, meter.used - (held[place] as number));
        const leased = held[place] && limit.algorithm.refills;
        meter.adjust(leased ? Math.max(cost, -unheld) : cost, operation.chargedAt);
      } else if (verb === Verb.writeBack) {
        meter.adjust(Math.max(0, Math.min(cost, meter.available())), now);
      } else if (verb === Verb.putBack && isLog(limit)) {
        reader.readLogSummary(meter, 0);
      } else if (verb === Verb.lease || verb === Verb.report || verb === Verb.putBack) {
        balance = reader.readBalance(meter);
        held[place] = balance.held;
      }
    }
    listener.answered(operation, decides(verb) ? decideOn(own, operation, now) : (balance ?? now));
  }
  listener.sawUsage(batch.accounts, meters);
}

function decideOn(meters: Meter[], { verb, charges }: Operation, now: number): Decision {
  const fits = !declines(verb) && allFit(meters, charges);
  const outcomes = new Array<Outcome>(charges.length);
  let time = now;
  for (let i = 0; i < charges.length; i++) {
    const meter = meters[i] as Meter;
    const outcome = meter.decide((charges[i] as Charge).cost, fits, spends(verb));
    outcomes[i] = meter.at > now ? delayed(outcome, meter.at - now) : outcome;
    time = Math.max(time, meter.at);
  }
  if (verb === Verb.inspect) Object.assign(outcomes[0] as Outcome, { debt: meters[0]?.debt() });
  return decide(outcomes, time, false);
}

/** For a key that was written before Redis's clock stepped back, and must wait for it to return. */
function delayed(outcome: Outcome, microseconds: number): Outcome {
  const later = (ms: number): number => ms && ms + Math.ceil(microseconds / 1000);
  return { ...outcome, retryAfterMs: later(outcome.retryAfterMs), resetMs: later(outcome.resetMs) };
}
