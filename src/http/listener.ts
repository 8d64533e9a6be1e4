import type { Decision } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';
import type { Upstream } from '../policy/policy.ts';
import type { TokenFault } from '../policy/tokens.ts';
import type { FaultCode } from './answers.ts';

/** Hears what an HTTP front does. Any of these may come with every request, so they must be cheap. */
export interface FrontListener {
  decided(decision: Decision, charges: readonly Charge[]): void;
  /** A request was turned away for a reason other than a limit. */
  rejected(code: FaultCode): void;
  ignoredForwardedFor(peer: string): void;
  /** The head of its answer came, this long after the request was sent. */
  upstreamAnswered(upstream: Upstream, status: number, elapsedMs: number): void;
  upstreamFailed(upstream: Upstream, error: Error): void;
  /** The header that a limit settles from held no number, so the estimate stands. */
  unreadableCost(limit: Limit): void;
  /** A token failed a check, and so counts as none. */
  badToken(fault: TokenFault): void;
  /** A token could not be verified, for want of the JWKS. */
  keysUnavailable(error: Error): void;
  /** Something went wrong that nothing expected. */
  failed(error: unknown): void;
}
