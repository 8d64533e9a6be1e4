import type { Decision } from '../core/decision.ts';
import { hasSlots } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { Charge, Store } from '../core/store.ts';
import type { ChargeReader } from './charges.ts';
import { StoreLimiter } from './store-limiter.ts';
import { lineOf } from './waiting-lines.ts';

interface Holding {
  readonly charges: readonly Charge[];
  readonly releases: (() => void | Promise<void>)[];
}

/** A limiter that follows its decisions up: it holds their slots, and tells an observer of them. */
export class TrackingLimiter extends StoreLimiter {
  private readonly observer: Observer | undefined;
  private readonly holdings = new WeakMap<Decision, Holding>();

  constructor(store: Store, reader: ChargeReader, unclaim: () => boolean, observer?: Observer) {
    super(store, reader, unclaim);
    this.observer = observer;
  }

  override release(decision: Decision): void | Promise<void> {
    const holding = this.holdings.get(decision);
    if (holding === undefined) return super.release(decision);
    this.holdings.delete(decision);
    const freed = holding.releases.map((release) => release());
    this.lines.wake(lineOf(holding.charges));
    return this.store.shared ? Promise.all(freed).then(() => {}) : undefined;
  }

  protected override decide(charges: Charge[]): Decision | Promise<Decision> {
    const answer = this.store.consume(charges);
    return answer instanceof Promise
      ? answer.then((decision) => this.track(decision, charges))
      : this.track(answer, charges);
  }

  private track(decision: Decision, charges: Charge[]): Decision {
    this.observer?.decided(decision, charges);
    if (!decision.allowed || !charges.some(({ limit }) => hasSlots(limit))) return decision;
    const releases = decision.outcomes.flatMap(({ limit, allowed, part = decision }, i) =>
      allowed && hasSlots(limit) ? [this.store.hold(charges[i] as Charge, part)] : [],
    );
    this.holdings.set(decision, { charges, releases });
    return decision;
  }
}
