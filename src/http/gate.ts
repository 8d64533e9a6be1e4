import { toMicroseconds } from '../core/clock.ts';
import { type Decision, decide } from '../core/decision.ts';
import { MAX_KEY_LENGTH } from '../core/key.ts';
import { hasSlots } from '../core/limit.ts';
import type { Charge, Store } from '../core/store.ts';
import { hasTooManyKeys } from '../policy/key-count.ts';
import type { Policy } from '../policy/policy.ts';
import { type FaultCode, faultAnswer, refusalAnswer } from './answers.ts';
import type { Caller } from './caller.ts';
import type { FrontListener } from './listener.ts';
import { type HeaderList, quotaHeaders } from './quota-headers.ts';
import { Tab, type TabListener } from './tab.ts';
import { WaitingRoom } from './waiting-room.ts';

/** Gives back all that a request was charged, in place of settling it. Gives the new quota headers. */
export type Cancel = () => HeaderList;

/** Carries on with an admitted request. `waited` tells whether any time has passed in a queue. */
export type Proceed = (quota: HeaderList, waited: boolean, tab?: Tab, cancel?: Cancel) => void;

export type GateSettings = Pick<Policy, 'headers' | 'maxWaiting'>;

type GateListener = Pick<FrontListener, 'decided' | 'rejected'> & TabListener;

/** Charges a request, and then refuses it, queues it or lets it through. */
export class Gate {
  private readonly store: Store;
  private readonly listener: GateListener;
  private readonly room = new WaitingRoom();

  constructor(store: Store, listener: GateListener) {
    this.store = store;
    this.listener = listener;
  }

  admit(
    charges: readonly Charge[],
    settings: GateSettings,
    caller: Caller,
    proceed: Proceed,
  ): void {
    if (charges.length === 0) {
      proceed([], false);
    } else if (charges.some(({ key }) => key.length > MAX_KEY_LENGTH)) {
      this.reject(caller, 'KEY_TOO_LONG');
    } else if (hasTooManyKeys(charges)) {
      this.reject(caller, 'TOO_MANY_VALUES');
    } else {
      const answer = this.store.consume(charges);
      if (answer instanceof Promise) {
        answer
          .then((decision) => this.act(decision, charges, settings, caller, proceed))
          .catch((error) => this.fail(caller, error));
      } else {
        this.act(answer, charges, settings, caller, proceed);
      }
    }
  }

  reject(caller: Caller, code: FaultCode, quota?: HeaderList): void {
    this.listener.rejected(code);
    caller.send(faultAnswer(code, quota));
  }

  fail(caller: Caller, error: unknown): void {
    this.listener.failed(error);
    caller.fail(error);
  }

  private act(
    decision: Decision,
    charges: readonly Charge[],
    settings: GateSettings,
    caller: Caller,
    proceed: Proceed,
  ): void {
    this.listener.decided(decision, charges);
    const tab = decision.allowed
      ? Tab.open(charges, decision, this.store, this.listener)
      : undefined;
    if (caller.gone) {
      tab?.freeSlots();
      return;
    }
    if (tab) caller.onEnd(() => tab.freeSlots());
    const quota = quotaHeaders(decision, settings.headers);
    const cancel: Cancel = () => {
      this.refund(decision, charges).catch((error) => this.listener.failed(error));
      return quotaHeaders(refunded(decision), settings.headers);
    };
    if (!decision.allowed) {
      caller.send(refusalAnswer(decision, quota));
    } else if (decision.delayMs === 0) {
      proceed(quota, false, tab, cancel);
    } else if (this.room.size >= settings.maxWaiting) {
      cancel();
      this.reject(caller, 'TOO_MANY_WAITING');
    } else {
      this.room
        .hold(caller, decision.delayMs)
        .then((stayed) => stayed && proceed(quota, true, tab, cancel))
        .catch((error) => this.fail(caller, error));
    }
  }

  private async refund(decision: Decision, charges: readonly Charge[]): Promise<void> {
    const refunds = decision.outcomes.map(({ allowed, part = decision }, i) => {
      const { limit, key, cost } = charges[i] as Charge;
      // A shadow limit without room was not charged, and a slot is freed with its response.
      if (!allowed || cost === 0 || hasSlots(limit)) return undefined;
      return this.store.adjust([{ limit, key, cost: -cost }], toMicroseconds(part.at));
    });
    await Promise.all(refunds);
  }
}

/** A decision's figures, with its costs given back. */
function refunded({ outcomes, at, degraded }: Decision): Decision {
  const restored = outcomes.map((outcome) =>
    // A queued request was charged into debt, so nothing is known to be left.
    outcome.delayMs > 0 ? outcome : { ...outcome, remaining: outcome.remaining + outcome.cost },
  );
  return decide(restored, toMicroseconds(at), degraded);
}
