// An operation is one atomic step that a node asks of Redis: a verb, and the charges that it applies
// to. It also carries its caller's promise, and is passed on until Redis's reply or the outage fallback answers it.

import type { Decision, Outcome } from '../../core/decision.ts';
import type { Usage } from '../../core/limit.ts';
import type { Account, Charge } from '../../core/store.ts';

/** The numbers are those in decide.lua. */
export const Verb = {
  consume: 1,
  /** Gives the figures for part of a request that another part has already refused. */
  decline: 2,
  adjust: 3,
  /** Writes back usage from an outage, as far as there is room for it. */
  writeBack: 4,
  /** Swaps a node's lease for a new one. */
  lease: 5,
  /** Adds what a node has admitted under a `periodic` limit. */
  report: 6,
  peek: 7,
  /** `decline` for a peek. */
  peekDecline: 8,
  reset: 9,
  /** Raises the usage to what a node last saw, and never lowers it. */
  putBack: 10,
  /** A peek at one key that also gives its debt. */
  inspect: 11,
} as const;

export type Verb = (typeof Verb)[keyof typeof Verb];

/** Swaps a node's lease for a new one. Its `cost` is how many more tokens the node would like. */
export interface LeaseRequest extends Charge {
  /** 0 if the node has none. */
  readonly oldId: number;
  readonly newId: number;
  /** Tokens of the old lease that the node may yet spend. */
  readonly keep: number;
  /** Unspent tokens that the node returns. Anything beyond `keep` and `back` was spent. */
  readonly back: number;
  /** Tokens that requests are waiting for. */
  readonly need: number;
  /** In microseconds. */
  readonly life: number;
}

/** What a node has admitted without asking Redis. Its `cost` is the sum. */
export interface UsageReport extends Charge {
  /** A time that identifies the window in which the cost was spent. */
  readonly spentAt: number;
  /** The part of `cost` that is left after the refill which a local bucket would have had since. */
  readonly unrefilled: number;
  /** How long the key must be kept, in microseconds. */
  readonly keepFor: number;
}

export interface PutBack extends Charge {
  readonly usage: Usage;
}

export type CreditKind = 'reset' | 'top-up' | 'refund';

/** Tokens that a node has given back to a key, as its notice tells the others. The key is in its short form. */
export interface HeardCredit extends Account {
  /** On Redis's clock. */
  readonly at: number;
  readonly kind: CreditKind;
}

/** The answer to a lease request or a report. */
export interface SharedUsage {
  readonly usage: Usage;
  /** Tokens in all nodes' leases. */
  readonly held: number;
  readonly granted: number;
  /** Whether the old lease was still there, so that its tokens live on in the new one. */
  readonly carriedOver: boolean;
  /** How long the new lease lasts, in microseconds. */
  readonly life: number;
}

/**
 * A decision for the verbs that decide, a balance for `lease` and `report`, and for the others the
 * time at which they ran. If Redis did not answer, a decision is made locally and the rest give nothing.
 */
export type Result = Decision | SharedUsage | number | undefined;

/** The outcome of `inspect`. `debt` is absent if Redis did not answer. */
export interface InspectedOutcome extends Outcome {
  readonly debt?: number;
}

/** One atomic step, on keys of one lane. */
export interface Operation {
  readonly verb: Verb;
  readonly charges: readonly Charge[];
  /** For a refund, when the original charge was made, in epoch microseconds. */
  readonly chargedAt: number | undefined;
  /** When its caller stops waiting, on `performance.now()`, if that is sooner than the timeout. */
  readonly deadline: number;
  /** Background work has no timeout, and waits for as long as its connection lasts. */
  readonly background: boolean;
  /** Whether its caller has had an answer. */
  settled: boolean;
  /** What this node charged to its own share meanwhile. Redis is corrected once we know if it ran. */
  chargedHere: readonly Charge[] | undefined;
  readonly resolve: (result: Result) => void;
  readonly reject: (error: Error) => void;
}

export const NO_DEADLINE = Number.POSITIVE_INFINITY;

/** Whether it is a real request, and not a peek. */
export const spends = (verb: Verb): boolean => verb === Verb.consume || verb === Verb.decline;

export const declines = (verb: Verb): boolean => verb === Verb.decline || verb === Verb.peekDecline;

/** Whether its result is a decision. */
export const decides = (verb: Verb): boolean =>
  spends(verb) || declines(verb) || verb === Verb.peek || verb === Verb.inspect;
