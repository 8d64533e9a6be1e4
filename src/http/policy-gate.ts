import type { IncomingMessage } from 'node:http';
import type { Store } from '../core/store.ts';
import { isTrusted } from '../policy/address.ts';
import { type Identified, identify } from '../policy/credentials.ts';
import {
  chargesFor,
  chargesForGuess,
  exemptionFor,
  lacksCredential,
  type Policy,
} from '../policy/policy.ts';
import { AMBIGUOUS } from '../policy/presented.ts';
import type { PolicyRequest } from '../policy/request.ts';
import type { OnBadToken } from '../policy/tokens.ts';
import type { FaultCode } from './answers.ts';
import type { Caller } from './caller.ts';
import { Gate, type Proceed } from './gate.ts';
import { peerOf, readRequest } from './incoming.ts';
import type { FrontListener } from './listener.ts';

/** A request, and whether the peer that sent it is one of our proxies. */
export interface Arrival {
  readonly request: PolicyRequest;
  readonly peer: string;
  readonly trusted: boolean;
}

/** Undefined for a request that is malformed, or whose connection has gone. */
export function arrivalOf(message: IncomingMessage, policy: Policy): Arrival | undefined {
  const peer = peerOf(message.socket);
  const request = peer && readRequest(message, peer, policy.trustedProxies);
  if (peer === undefined || request === undefined) return undefined;
  return { request, peer: peer.text, trusted: isTrusted(peer, 0, policy.trustedProxies) };
}

/** A gate that finds out who is calling, and what a policy charges them. */
export class PolicyGate extends Gate {
  private readonly front: FrontListener;
  private readonly onBadToken: OnBadToken = (fault) => this.front.badToken(fault);

  constructor(store: Store, listener: FrontListener) {
    super(store, listener);
    this.front = listener;
  }

  judge(policy: Policy, request: PolicyRequest, caller: Caller, proceed: Proceed): void {
    if (exemptionFor(policy, request)) {
      proceed([], false);
      return;
    }
    const admit = (identity: Identified): void => {
      request.identity = identity;
      if (lacksCredential(policy, request))
        this.turnAway(policy, request, caller, 'UNKNOWN_CALLER');
      else this.admit(chargesFor(policy, request), policy, caller, proceed);
    };
    const identity = identify(policy.directory, request, this.onBadToken);
    if (identity === AMBIGUOUS) {
      this.turnAway(policy, request, caller, 'AMBIGUOUS_CREDENTIALS');
    } else if (identity instanceof Promise) {
      identity
        .then(admit, (error: Error) => {
          this.front.keysUnavailable(error);
          if (lacksCredential(policy, request)) this.reject(caller, 'KEYS_UNAVAILABLE');
          else admit(undefined);
        })
        .catch((error) => this.fail(caller, error));
    } else {
      admit(identity);
    }
  }

  /** The answer tells whether a key was right, so it is limited too. */
  private turnAway(policy: Policy, request: PolicyRequest, caller: Caller, code: FaultCode): void {
    const charges = chargesForGuess(policy, request);
    this.admit(charges, policy, caller, (quota) => this.reject(caller, code, quota));
  }
}
