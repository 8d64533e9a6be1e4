import type { Decision } from '../../core/decision.ts';
import type { Charge } from '../../core/store.ts';
import type { Balance } from '../sync/central.ts';

/** The numbers are those in decide.lua. */
export const Verb = {
  consume: 1,
  /** The figures of part of a request that another part has refused. */
  decline: 2,
  adjust: 3,
  /** Writes back usage from an outage, as far as there is room for it. */
  restore: 4,
  lease: 5,
  report: 6,
  peek: 7,
  peekDecline: 8,
  reset: 9,
} as const;

export type Verb = (typeof Verb)[keyof typeof Verb];

/** A decision for the verbs that decide, and a balance for `lease` and `report` if Redis answered. */
export type Result = Decision | Balance | undefined;

/** One atomic step, on keys that one script call can reach. */
export interface Operation {
  readonly verb: Verb;
  readonly charges: readonly Charge[];
  /** For a refund, in epoch microseconds. */
  readonly chargedAt: number | undefined;
  /** When its caller stops waiting, on `performance.now()`, if that is sooner than the timeout. */
  deadline: number;
  /** Whether its caller has had an answer. */
  settled: boolean;
  readonly resolve: (result: Result) => void;
  readonly reject: (error: Error) => void;
}

export const spends = (verb: Verb): boolean => verb === Verb.consume || verb === Verb.decline;

export const declines = (verb: Verb): boolean => verb === Verb.decline || verb === Verb.peekDecline;

export const decides = (verb: Verb): boolean =>
  spends(verb) || declines(verb) || verb === Verb.peek;
