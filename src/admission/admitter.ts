import type { Decision } from '../core/decision.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { type Charge, type Store, whenAnswered } from '../core/store.ts';
import { Admission, type FrontState } from './admission.ts';
import type { Bans } from './bans.ts';
import type { SettledCharge } from './settlement.ts';

export interface AdmitOptions {
  /** Turns the request away, even if its limits have room. They are charged all the same. */
  readonly fault?: FaultCode | undefined;
  /** The most requests in queues at once. Without it, the caller waits out its own delay. */
  readonly maxWaiting?: number | undefined;
  /** When to stop waiting for a shared store, on `performance.now()`. */
  readonly deadline?: number | undefined;
  /** What limits that are lifted would have charged. It is counted, and no store hears of it. */
  readonly unlimited?: readonly SettledCharge[] | undefined;
  /** Set for a caller who waits for its turn, and so earns no ban by being refused. */
  readonly isPatient?: boolean | undefined;
}

const canBan = ({ limit }: Charge): boolean => limit.ban !== undefined;
const mayWait = (charge: Charge): boolean => charge.limit.sync !== 'periodic' || canBan(charge);

/** The one place where a front's requests are charged. */
export class Admitter implements FrontState {
  waiting = 0;

  constructor(
    readonly store: Store,
    readonly observer: Observer = {},
    readonly bans?: Bans,
  ) {}

  /** Charges all or nothing, takes slots and a place in the queue, and reports the final outcome. */
  admit(
    charges: readonly SettledCharge[],
    options: AdmitOptions = {},
  ): Admission | Promise<Admission> {
    if (charges.length === 0) return this.conclude(charges, undefined, options);
    const answer = this.unlessBanned(charges, options, true);
    return answer instanceof Promise
      ? answer.then((decision) => this.conclude(charges, decision, options))
      : this.conclude(charges, answer, options);
  }

  /** Refuses a request that is sure to be refused for these charges. It charges nothing. */
  async refuseEarly(charges: readonly SettledCharge[]): Promise<Admission | undefined> {
    const decision = charges.length > 0 ? await this.unlessBanned(charges, {}, false) : undefined;
    return decision?.allowed === false ? this.conclude(charges, decision, {}) : undefined;
  }

  /** The answer that `decide` would give. It changes nothing. */
  peek(charges: readonly Charge[]): Decision | Promise<Decision> {
    return this.unlessBanned(charges, { isPatient: true }, false);
  }

  /** `admit` for charges that take no slot and are never corrected. */
  decide(charges: readonly Charge[], options: AdmitOptions = {}): Decision | Promise<Decision> {
    // With no observer, the store's own answer is given, which saves a promise for each request.
    if (this.observer.decided === undefined) return this.unlessBanned(charges, options, true);
    return whenAnswered(this.admit(charges, options), ({ decision }) => decision as Decision);
  }

  private unlessBanned(
    charges: readonly Charge[],
    options: AdmitOptions,
    spend: boolean,
  ): Decision | Promise<Decision> {
    const { store, bans } = this;
    const refusal = bans?.refusal(charges);
    if (refusal) return store.shared ? Promise.resolve(refusal) : refusal;
    let answer = spend ? store.consume(charges, options.deadline) : store.peek(charges);
    if (bans?.loading && charges.some(mayWait))
      answer = this.onceLoaded(answer, bans, charges, spend);
    if (bans === undefined || options.isPatient || !charges.some(canBan)) return answer;
    return whenAnswered(answer, (decision) =>
      decision.allowed ? decision : bans.afterRefusal(decision, charges, this.observer),
    ) as Decision | Promise<Decision>;
  }

  /** A new process asks its store while it reads the fleet's bans, and takes back what those forbid. */
  private async onceLoaded(
    answer: Decision | Promise<Decision>,
    bans: Bans,
    charges: readonly Charge[],
    spend: boolean,
  ): Promise<Decision> {
    const [decision] = await Promise.all([answer, bans.loading]);
    const refusal = bans.refusal(charges);
    if (refusal && spend) {
      const admission = new Admission(charges, decision, {
        store: this.store,
        observer: {},
        waiting: 0,
      });
      admission.cancel();
      admission.release();
    }
    return refusal ?? decision;
  }

  private conclude(
    charges: readonly SettledCharge[],
    decision: Decision | undefined,
    { fault, maxWaiting, unlimited }: AdmitOptions,
  ): Admission {
    const admission = new Admission(charges, decision, this, unlimited);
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
