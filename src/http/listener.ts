import type { Decision } from '../core/decision.ts';
import type { Charge } from '../core/store.ts';
import type { Upstream } from '../policy/policy.ts';
import type { FaultCode } from './answers.ts';

/** Hears what an HTTP front does. Any of these may come with every request, so they must be cheap. */
export interface FrontListener {
  decided(decision: Decision, charges: readonly Charge[]): void;
  /** A request was turned away for a reason other than a limit. */
  rejected(code: FaultCode): void;
  ignoredForwardedFor(peer: string): void;
  upstreamFailed(upstream: Upstream, error: Error): void;
  /** Something went wrong that nothing expected. */
  failed(error: unknown): void;
}
