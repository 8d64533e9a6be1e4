import type { Decision } from '../core/decision.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { type Charge, type Store, whenAnswered } from '../core/store.ts';
import { Admission, type FrontState } from './admission.ts';
import type { SettledCharge } from './settlement.ts';

export interface AdmitOptions {
  /** Turns the request away, even if its limits have room. They are charged all the same. */
  readonly fault?: FaultCode | undefined;
  /** The most requests in queues at once. Without it, the caller waits out its own delay. */
  readonly maxWaiting?: number | undefined;
  /** When to stop waiting for a shared store, on `performance.now()`. */
  readonly deadline?: number | undefined;
}

/** The one place where a front's requests are charged. */
export class Admitter implements FrontState {
  waiting = 0;

  constructor(
    readonly store: Store,
    readonly observer: Observer = {},
  ) {}

  /** Charges all or nothing, takes slots and a place in the queue, and reports the final outcome. */
  admit(
    charges: readonly SettledCharge[],
    options: AdmitOptions = {},
  ): Admission | Promise<Admission> {
    const answer = charges.length > 0 ? this.store.consume(charges, options.deadline) : undefined;
    return answer instanceof Promise
      ? answer.then((decision) => this.conclude(charges, decision, options))
      : this.conclude(charges, answer, options);
  }

  /** `admit` for charges that take no slot and are never corrected. */
  decide(charges: readonly Charge[], deadline?: number): Decision | Promise<Decision> {
    // With no observer, the store is called directly, which saves a promise for each request.
    if (this.observer.decided === undefined) return this.store.consume(charges, deadline);
    return whenAnswered(this.admit(charges, { deadline }), ({ decision }) => decision as Decision);
  }

  private conclude(
    charges: readonly SettledCharge[],
    decision: Decision | undefined,
    { fault, maxWaiting }: AdmitOptions,
  ): Admission {
    const admission = new Admission(charges, decision, this);
    if (admission.allowed) admission.fault = fault;
    if (maxWaiting !== undefined && admission.delayMs > 0 && decision?.allowed) {
      if (this.waiting < maxWaiting) {
        admission.joinQueue();
      } else {
        admission.fault = 'TOO_MANY_WAITING';
        admission.cancel();
        admission.release();
      }
    }
    if (admission.fault === 'TOO_MANY_WAITING') this.observer.rejected?.(admission.fault);
    else if (admission.fault) this.observer.rejected?.(admission.fault, decision, charges);
    else if (decision) this.observer.decided?.(decision, charges);
    return admission;
  }
}
