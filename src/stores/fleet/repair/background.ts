// Repairs reach Redis as background operations. No request waits for one, so it has no timeout.

import type { Meter } from '../../../algorithms/meter.ts';
import type { Charge } from '../../../core/store.ts';
import type { FleetContext } from '../context.ts';
import { NO_DEADLINE, type Operation, type PutBack, type Result, Verb } from '../operation.ts';

export interface RepairContext extends FleetContext {
  /** Sends one charge in the background. Resolves once it has run, been skipped or been lost. */
  send(verb: Verb, charge: Charge, chargedAt?: number): Promise<Result>;
}

export function backgroundOperation(
  verb: Verb,
  charge: Charge,
  chargedAt: number | undefined,
  resolve: (result: Result) => void,
): Operation {
  return {
    verb,
    charges: [charge],
    chargedAt,
    deadline: NO_DEADLINE,
    background: true,
    settled: false,
    chargedHere: undefined,
    resolve,
    // The next request on an unreadable key reports the error, so a repair can ignore it.
    reject: () => resolve(undefined),
  };
}

/** Raises a key's usage in Redis to `usage`. It never lowers it, so any number of nodes may do so. */
export function putBack({ send }: RepairContext, key: string, usage: Meter): Promise<Result> {
  const request: PutBack = { limit: usage.limit, key, cost: 0, usage };
  return send(Verb.putBack, request);
}
