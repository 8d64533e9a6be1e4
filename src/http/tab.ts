import { toMicroseconds } from '../core/clock.ts';
import type { Decision } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import type { Store } from '../core/store.ts';
import { type ChargeOnTerms, readCost, type Terms } from '../policy/terms.ts';
import type { FrontListener } from './listener.ts';

export type TabListener = Pick<FrontListener, 'unreadableCost' | 'failed'>;

/** Gives the value of a header or trailer, by its lower-case name, for a limit to settle from. */
export type Fields = (name: string, limit: Limit) => unknown;

/** How long a handler whose caller has left may keep its slots without ending its response. */
const ABANDONED_SLOT_MS = 30_000;

interface Item {
  readonly charge: ChargeOnTerms;
  readonly terms: Terms;
  /** In epoch microseconds. */
  readonly chargedAt: number;
  paid: number;
}

/** What an admitted request has yet to put right: its slots, and costs that its response may change. */
export class Tab {
  private readonly store: Store;
  private readonly listener: TabListener;
  private readonly releases: (() => unknown)[] = [];
  private items: Item[] = [];
  private handlerRuns = false;
  /** Set while the slots wait for the handler alone. */
  private deadline: ReturnType<typeof setTimeout> | undefined = undefined;

  /** Undefined for a request whose charges are final. */
  static open(
    charges: readonly ChargeOnTerms[],
    decision: Decision,
    store: Store,
    listener: TabListener,
  ): Tab | undefined {
    const isOpen = charges.some(({ limit, terms }) => terms !== undefined || hasSlots(limit));
    return isOpen ? new Tab(charges, decision, store, listener) : undefined;
  }

  private constructor(
    charges: readonly ChargeOnTerms[],
    decision: Decision,
    store: Store,
    listener: TabListener,
  ) {
    this.store = store;
    this.listener = listener;
    decision.outcomes.forEach(({ allowed, part = decision }, i) => {
      const charge = charges[i] as ChargeOnTerms;
      const { limit, cost, terms } = charge;
      // A shadow limit without room was not charged.
      if (!allowed) return;
      if (hasSlots(limit)) this.releases.push(store.hold(charge, part));
      else if (terms)
        this.items.push({ charge, terms, chargedAt: toMicroseconds(part.at), paid: cost });
    });
  }

  answered(status: number, headers: Fields): void {
    const refunded = this.items.filter(({ terms }) => terms.refundOn.has(status));
    this.items = this.items.filter((item) => !refunded.includes(item));
    for (const item of refunded) this.correct(item, 0);
    this.settle(headers);
  }

  /** Trailers come last, and so have the last word. */
  settle(fields: Fields): void {
    for (const item of this.items) {
      const stated = item.terms.settle && fields(item.terms.settle, item.charge.limit);
      if (stated === undefined || stated === null) continue;
      const cost = readCost(stated);
      if (cost === undefined) this.listener.unreadableCost(item.charge.limit);
      else this.correct(item, cost);
    }
  }

  get holdsSlots(): boolean {
    return this.releases.length > 0;
  }

  /** A hang-up does not stop a handler, so its slots wait for the function that this gives. */
  awaitHandler(): () => void {
    this.handlerRuns = this.holdsSlots;
    return () => {
      this.handlerRuns = false;
      if (this.deadline !== undefined) this.releaseSlots();
    };
  }

  /** The response is over, or its caller has left. */
  freeSlots(): void {
    if (!this.handlerRuns) {
      this.releaseSlots();
    } else if (this.deadline === undefined) {
      this.deadline = setTimeout(() => this.releaseSlots(), ABANDONED_SLOT_MS);
      // Off Node, a timer is a number.
      this.deadline.unref?.();
    }
  }

  private releaseSlots(): void {
    clearTimeout(this.deadline);
    for (const release of this.releases.splice(0)) this.unawaited(release());
  }

  private correct(item: Item, cost: number): void {
    const { charge, paid, chargedAt } = item;
    if (cost === paid) return;
    item.paid = cost;
    const { limit, key } = charge;
    this.unawaited(this.store.adjust([{ limit, key, cost: cost - paid }], chargedAt));
  }

  private unawaited(result: unknown): void {
    if (result instanceof Promise) result.catch((error) => this.listener.failed(error));
  }
}
