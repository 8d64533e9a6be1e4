// Turns a script's reply into answers. The reply has each key's usage from before the batch. This plays
// the same operations on it with the TypeScript algorithms, so figures are worked out in one place.

import { allFit, Meter } from '../../algorithms/meter.ts';
import { toMicroseconds } from '../../core/clock.ts';
import { type Decision, decide, type Outcome } from '../../core/decision.ts';
import type { Charge } from '../../core/store.ts';
import type { BackendListener } from '../fleet/backend.ts';
import {
  decides,
  declines,
  type InspectedOutcome,
  type Operation,
  type SharedUsage,
  spends,
  Verb,
} from '../fleet/operation.ts';
import { type Batch, isLog } from './batch.ts';
import type { ReplyReader } from './wire.ts';

export function applyReply(batch: Batch, reader: ReplyReader, listener: BackendListener): void {
  const { now } = reader;
  /** For each key, how many of its tokens are leased out. */
  const held: number[] = [];
  /** For each key, when it was written. It is cleared at the key's first operation. */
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
      if (limit.isSlow && at !== undefined && verb !== Verb.putBack) {
        listener.repairs.found(charge, meter, isLog(limit) ? reader.writtenAt : at);
      }
      writtenAt[place] = undefined;
      if (verb === Verb.consume) continue;
      balance = applyCorrection(operation, charge, meter, held[place] as number, reader);
      if (balance) held[place] = balance.held;
    }
    if (verb === Verb.consume) {
      listener.answered(operation, decideOn(own, charges, now, allFit(own, charges), true));
    } else {
      listener.answered(operation, decides(verb) ? lookAt(own, operation, now) : (balance ?? now));
    }
  }
  listener.sawUsage(batch.accounts, meters);
}

/** Plays a verb that changes usage without deciding. Gives the balance, if Redis worked one out. */
function applyCorrection(
  { verb, chargedAt }: Operation,
  { limit, cost }: Charge,
  meter: Meter,
  held: number,
  reader: ReplyReader,
): SharedUsage | undefined {
  if (verb === Verb.adjust) {
    // Tokens that are leased out of a bucket stay paid for, so a refund cannot reach them.
    const unheld = Math.max(0, meter.used - held);
    meter.adjust(held && limit.algorithm.refills ? Math.max(cost, -unheld) : cost, chargedAt);
  } else if (verb === Verb.writeBack) {
    meter.adjust(Math.max(0, Math.min(cost, meter.available())), reader.now);
  } else if (verb === Verb.putBack && isLog(limit)) {
    reader.readLogSummary(meter, 0);
  } else if (verb === Verb.lease || verb === Verb.report || verb === Verb.putBack) {
    return reader.readBalance(meter);
  }
  return undefined;
}

/** Answers a verb that gives a decision but admits nothing: a peek, a decline or an inspection. */
function lookAt(meters: Meter[], { verb, charges }: Operation, now: number): Decision {
  const fits = !declines(verb) && allFit(meters, charges);
  const decision = decideOn(meters, charges, now, fits, spends(verb));
  if (verb !== Verb.inspect) return decision;
  const outcome: InspectedOutcome = {
    ...(decision.outcomes[0] as Outcome),
    debt: meters[0]?.debt(),
  };
  return decide([outcome], toMicroseconds(decision.at), false);
}

function decideOn(
  meters: Meter[],
  charges: readonly Charge[],
  now: number,
  fits: boolean,
  spend: boolean,
): Decision {
  const outcomes = new Array<Outcome>(charges.length);
  let time = now;
  for (let i = 0; i < charges.length; i++) {
    const meter = meters[i] as Meter;
    const outcome = meter.decide((charges[i] as Charge).cost, fits, spend);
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
