// What one request has paid from overage or credits. The store and the usage history hear of each
// change together, so that the two agree whatever becomes of the request.

import { toMicroseconds } from '../core/clock.ts';
import type { Decision } from '../core/decision.ts';
import type { OveragePayment } from '../core/observer.ts';
import { type Charge, whenAnswered } from '../core/store.ts';
import type { FrontState, Tally } from './front.ts';
import { debtLimitOf, type Grants } from './overage.ts';
import { accountOf } from './revision.ts';

const MAX_TRIES = 8;

/** Whose grants pay for a request, and where that is recorded. */
export interface Payer {
  readonly grants?: Grants | undefined;
  readonly tally?: Tally | undefined;
}

export class OveragePayments {
  /** By the quota's account. */
  private readonly paid = new Map<string, OveragePayment>();
  /** Corrections take turns, since each depends on where the last one went. */
  private latest: void | Promise<void> = undefined;

  constructor(
    private readonly front: FrontState,
    private readonly payer: Payer,
  ) {}

  /** Takes note of what an admitted decision charged beyond these charges' counts. */
  note(charges: readonly Charge[], decision: Decision): void {
    decision.outcomes.forEach(({ beyond }, i) => {
      const quota = charges[i] as Charge;
      if (beyond)
        this.record(
          quota,
          { limit: beyond.limit, key: quota.key, cost: beyond.cost },
          toMicroseconds(decision.at),
        );
    });
  }

  paidBeyond(quota: Charge): number {
    return this.paid.get(accountOf(quota))?.cost ?? 0;
  }

  /** Takes over a payment that has been recorded elsewhere. */
  adopt(quota: Charge, cost: number, at: number): void {
    const limit = debtLimitOf(quota, this.payer.grants);
    if (limit) this.paid.set(accountOf(quota), { limit, key: quota.key, cost, at, quota });
  }

  /** A further cost goes to the count while that has room. A refund returns to overage or credits first. */
  correct(change: Charge, chargedAt: number): void | Promise<void> {
    return this.inTurn(() =>
      change.cost > 0 ? this.charge(change, 1) : this.refund(change, chargedAt),
    );
  }

  /** The request is over. If it was never served, it pays nothing beyond its counts. */
  close(isServed: boolean): void | Promise<void> {
    return this.inTurn(() => {
      const payments = [...this.paid.values()];
      this.paid.clear();
      const refunds = payments.map((paid) =>
        isServed
          ? this.front.observer.billed?.(paid, this.payer.tally)
          : this.change(paid, -paid.cost, paid.at),
      );
      return refunds.some((refund) => refund instanceof Promise)
        ? Promise.all(refunds).then(() => {})
        : undefined;
    });
  }

  /** A step that fails is reported by its caller, and does not hold up the next. */
  private inTurn(step: () => void | Promise<void>): void | Promise<void> {
    this.latest = this.latest instanceof Promise ? this.latest.then(step, step) : step();
    return this.latest;
  }

  private charge(quota: Charge, tries: number, most = quota.cost): void | Promise<void> {
    const { store } = this.front;
    const limit = debtLimitOf(quota, this.payer.grants);
    if (limit === undefined) return store.adjust([quota]);
    return whenAnswered(store.consume([{ ...quota, cost: most }]), ({ allowed, remaining, at }) => {
      if (!allowed && remaining > 0 && tries < MAX_TRIES)
        return this.charge(quota, tries + 1, Math.min(most, remaining));
      const beyond = { limit, key: quota.key, cost: quota.cost - (allowed ? most : 0) };
      if (beyond.cost === 0) return undefined;
      this.record(quota, beyond, toMicroseconds(at));
      this.front.observer.corrected?.(beyond);
      return store.adjust([beyond]);
    }) as void | Promise<void>;
  }

  private refund(quota: Charge, chargedAt: number): void | Promise<void> {
    const paid = this.paid.get(accountOf(quota));
    const beyond = Math.min(paid?.cost ?? 0, -quota.cost);
    const rest = { ...quota, cost: quota.cost + beyond };
    if (paid) this.paid.set(accountOf(quota), { ...paid, cost: paid.cost - beyond });
    return whenAnswered(paid && this.change(paid, -beyond, paid.at), () =>
      rest.cost < 0 ? this.front.store.adjust([rest], chargedAt) : undefined,
    ) as void | Promise<void>;
  }

  private record(quota: Charge, beyond: Charge, at: number): void {
    const before = this.paid.get(accountOf(quota));
    this.paid.set(accountOf(quota), {
      ...beyond,
      cost: beyond.cost + (before?.cost ?? 0),
      at,
      quota,
    });
    this.payer.tally?.spend(beyond.limit.name, beyond.cost);
    this.front.observer.paidBeyond?.(quota.limit, beyond);
  }

  private change({ limit, key }: Charge, cost: number, at: number): void | Promise<void> {
    if (cost === 0) return undefined;
    this.payer.tally?.spend(limit.name, cost);
    return this.front.store.adjust([{ limit, key, cost }], at);
  }
}
