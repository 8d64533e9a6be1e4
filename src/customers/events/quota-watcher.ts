// Notices thresholds that are reached and credits that run out. It checks the level and not its crossing,
// so a later request makes the event if a node dies before storing it. The database drops the repeats.

import { overageOf } from '../../admission/overage.ts';
import type { SettledCharge } from '../../admission/settlement.ts';
import { describePeriod } from '../../core/billing-periods.ts';
import { toMicroseconds } from '../../core/clock.ts';
import type { CustomerEvent } from '../../core/customer-event.ts';
import type { Decision, Outcome } from '../../core/decision.ts';
import { loneValueOf } from '../../core/key.ts';
import { type Billing, isPrepaid, type Limit } from '../../core/limit.ts';
import { numberOf } from '../../core/money.ts';
import type { Observer } from '../../core/observer.ts';
import { inPages } from '../../core/pace.ts';
import type { Account, Charge, Store } from '../../core/store.ts';
import { AccountMap } from '../../stores/account-map.ts';
import type { LiveCustomers } from '../live-customers.ts';
import { read } from '../records.ts';
import { storableName } from '../usage/rows.ts';
import { newEvent, type Webhook } from './event.ts';

const MAX_REMEMBERED = 250_000;
const CHECKED_AT_ONCE = 128;

/** The highest percentage that this node has announced for an account. `occasion` is the start of the period, or the sum of grants. */
interface Announced {
  readonly occasion: number;
  readonly percent: number;
}

export class QuotaWatcher implements Observer {
  webhooks: readonly Webhook[] = [];
  private announced = new AccountMap<Announced>();
  /** Quotas whose level no decision has shown, since Redis was away or a cost was settled. */
  private unchecked = new AccountMap<Account>();
  /** What this node's running requests have reserved of each count. That is not used yet. */
  private readonly reserved = new AccountMap<number>();
  /** The counts that were last checked without some reservation, and are checked again when that ends. */
  private readonly heldBack = new AccountMap<true>();
  private readonly reservations = new WeakMap<Charge, { tokens: number; isHigh: boolean }>();

  constructor(
    private readonly live: LiveCustomers,
    private readonly store: Store,
    private readonly announce: (event: CustomerEvent) => void,
  ) {}

  decided(decision: Decision, charges: readonly Charge[]): void {
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i] as Charge;
      if (charge.limit.billing === undefined || charge.limit.shadow) continue;
      const outcome = decision.outcomes[i] as Outcome;
      const { remaining, beyond, banned, pooled, part = decision } = outcome;
      if (banned || pooled) continue;
      const isEstimate = (charge as SettledCharge).settlement?.settle !== undefined;
      if (isEstimate && decision.allowed)
        this.reserve(charge, charge.cost - (beyond?.cost ?? 0), part.degraded ? 0 : remaining);
      else if (part.degraded) this.checkLater(charge);
      else this.checkCount(charge, remaining, toMicroseconds(part.at));
      if (
        !part.degraded &&
        beyond &&
        isPrepaid(beyond.limit) &&
        (beyond.remaining === 0 || !beyond.allowed)
      )
        this.outOfCredits(charge, beyond.limit, beyond.remaining);
    }
  }

  corrected(charge: Charge): void {
    if (charge.limit.billing && !charge.limit.shadow && charge.cost > 0) this.checkLater(charge);
  }

  ended(charges: readonly Charge[]): void {
    for (const charge of charges) {
      const reservation = charge.limit.billing && this.reservations.get(charge);
      if (!reservation) continue;
      this.addReserved(charge, -reservation.tokens);
      if (reservation.isHigh || this.heldBack.get(charge)) this.checkLater(charge);
      if (this.reserved.get(charge) === undefined) this.heldBack.delete(charge);
    }
  }

  /** Asks the store about the quotas that could not be checked at once. */
  async catchUp(): Promise<void> {
    const { unchecked } = this;
    this.unchecked = new AccountMap();
    for await (const page of inPages(unchecked.values(), CHECKED_AT_ONCE))
      await Promise.all(page.map((quota) => this.inspect(quota)));
  }

  private async inspect(quota: Account): Promise<void> {
    const reservedBefore = this.reserved.get(quota) ?? 0;
    const { remaining, at, degraded } = await this.store.inspect(quota);
    if (degraded) return this.checkLater(quota);
    // The reading may still include reservations that ended while the store was answering.
    const released = Math.max(0, reservedBefore - (this.reserved.get(quota) ?? 0));
    if (released > 0) this.checkLater(quota);
    this.checkCount(quota, remaining + released, at);
    const limit = remaining === 0 ? overageOf(quota, this.live.ledgers) : undefined;
    if (limit === undefined || !isPrepaid(limit) || limit.capacity === 0) return;
    const credits = await this.store.inspect({ limit, key: quota.key });
    if (credits.degraded) this.checkLater(quota);
    else if (credits.remaining === 0) this.outOfCredits(quota, limit, -credits.debt);
  }

  private reserve(charge: Charge, tokens: number, remaining: number): void {
    const { capacity, billing } = charge.limit;
    const isHigh = remaining * 100 <= capacity * (100 - (billing?.notifyAt[0] ?? 100));
    this.reservations.set(charge, { tokens, isHigh });
    this.addReserved(charge, tokens);
  }

  private addReserved(account: Account, tokens: number): void {
    const sum = (this.reserved.get(account) ?? 0) + tokens;
    if (sum > 0) this.reserved.set(account, sum);
    else this.reserved.delete(account);
  }

  private checkLater({ limit, key }: Account): void {
    if (this.unchecked.size < MAX_REMEMBERED) this.unchecked.set({ limit, key }, { limit, key });
  }

  private checkCount(quota: Account, remaining: number, at: number): void {
    const { capacity, billing, windowAt } = quota.limit;
    const { notifyAt } = billing as Billing;
    const reserved = this.reserved.get(quota) ?? 0;
    if (reserved > 0) this.heldBack.set(quota, true);
    const used = capacity - remaining - reserved;
    const percent = (used * 100) / capacity;
    if (!(percent >= (notifyAt[0] ?? Number.POSITIVE_INFINITY))) return;
    const period = windowAt(at);
    const { start } = period;
    const before = this.announced.get(quota);
    const announcedUpTo = before?.occasion === start ? before.percent : 0;
    for (const threshold of notifyAt) {
      if (threshold <= announcedUpTo || threshold > percent) continue;
      this.remember(quota, { occasion: start, percent: threshold });
      this.tell('quota.threshold', quota, [threshold, start], {
        threshold,
        used: numberOf(quota.limit, used),
        capacity: numberOf(quota.limit, capacity),
        period: describePeriod(period),
      });
    }
  }

  private outOfCredits(quota: Account, credits: Limit, balance: number): void {
    const account = { limit: credits, key: quota.key };
    // A customer who never had any has not run out.
    if (credits.capacity === 0) return;
    // Too few for one request and none at all are two events, so that the first does not hide the second.
    const percent = balance > 0 ? 0 : 100;
    const before = this.announced.get(account);
    if (before?.occasion === credits.capacity && before.percent >= percent) return;
    this.remember(account, { occasion: credits.capacity, percent });
    this.tell('credits.exhausted', quota, [credits.capacity, percent], {
      balance: numberOf(credits, balance),
    });
  }

  private remember(account: Account, announced: Announced): void {
    if (this.announced.size >= MAX_REMEMBERED) this.announced = new AccountMap();
    this.announced.set(account, announced);
  }

  private tell(
    type: CustomerEvent['type'],
    { limit, key }: Account,
    occasion: unknown[],
    facts: object,
  ): void {
    const [{ by }, name] = [limit.billing as Billing, loneValueOf(key)];
    if (name === undefined) return;
    const { map } = this.live;
    const { metadata = {} } = read(map, by, name) ?? {};
    const unit = limit.currency && { currency: limit.currency };
    const data = { [by]: storableName(name), limit: limit.name, ...facts, ...unit, metadata };
    this.announce(
      newEvent(type, [by, name, limit.usageName, ...occasion], map.now, data, this.webhooks),
    );
  }
}
