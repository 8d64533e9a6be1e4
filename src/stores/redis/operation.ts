import type { Decision } from '../../core/decision.ts';
import type { Charge } from '../../core/store.ts';

/** The numbers are those in decide.lua. */
export const Verb = {
  consume: 1,
  /** The figures of part of a request that another part has refused. */
  decline: 2,
  adjust: 3,
  /** Writes back usage from an outage, as far as there is room for it. */
  restore: 4,
  peek: 5,
  peekDecline: 6,
  reset: 7,
} as const;

export type Verb = (typeof Verb)[keyof typeof Verb];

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
  /** Only the verbs that decide have a decision to give. */
  readonly resolve: (decision: Decision | undefined) => void;
  readonly reject: (error: Error) => void;
}

export const spends = (verb: Verb): boolean => verb === Verb.consume || verb === Verb.decline;

export const declines = (verb: Verb): boolean => verb === Verb.decline || verb === Verb.peekDecline;

export const decides = (verb: Verb): boolean =>
  verb !== Verb.adjust && verb !== Verb.restore && verb !== Verb.reset;
