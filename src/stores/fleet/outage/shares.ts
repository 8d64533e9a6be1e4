// Gives this node its share of each key while Redis is away. A share starts from the balance last
// seen, and is charged N times the cost, so each of N nodes gets 1/N of the balance and the refill.
//
// Slow limits have two further caps. A node that has never reached Redis admits only an hour's
// allowance, and a node that can still write to a slow Redis keeps little that is unconfirmed.

import { defineLimit } from '../../../algorithms/define-limit.ts';
import type { Meter } from '../../../algorithms/meter.ts';
import { slidingLog } from '../../../algorithms/sliding-log.ts';
import { DAY, HOUR } from '../../../core/clock.ts';
import {
  type Decision,
  decide,
  LONGEST_SHARE_RETRY_MS,
  type Outcome,
} from '../../../core/decision.ts';
import { hasSlots, isPrepaid, type Limit } from '../../../core/limit.ts';
import { parseRate } from '../../../core/rate.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import type { MemoryStore } from '../../memory/memory-store.ts';
import { shortKey } from '../../short-key.ts';
import type { FleetContext } from '../context.ts';
import { memoryOn } from '../decide/last-seen.ts';
import type { Ledger } from './ledger.ts';

// Other nodes spend too while a balance is on its way here, so only half of it is shared out.
const MARGIN = 2;
// Credits are never earned, so their hourly allowance takes them to be for this long.
const CREDITS_LAST = 30 * DAY;

export class Shares {
  private memory: MemoryStore;
  private slots = new AccountMap<Account>();
  private readonly hourlyLimits = new WeakMap<Limit, Limit>();

  constructor(
    private readonly fleet: FleetContext,
    private readonly ledger: Ledger,
  ) {
    this.memory = this.newMemory();
  }

  /** Adds to `paid` what it charges. */
  decide(
    charges: readonly Charge[],
    spend: boolean,
    refusedElsewhere: boolean,
    paid: Charge[],
  ): Decision {
    const room = charges.map((charge) => this.roomUnderCaps(charge));
    const isCapped = ({ cost }: Charge, i: number): boolean => cost > (room[i] as number);
    const refused =
      refusedElsewhere || charges.some((charge, i) => isCapped(charge, i) && !charge.limit.shadow);
    // N times the cost may exceed the capacity. Charge what can fit first, and the rest as debt below.
    const upFront = charges.map((charge, i) => {
      const { limit, key, cost } = charge;
      const most = Math.max(cost, limit.capacity + limit.queue);
      this.seed(charge);
      return { limit, key, cost: isCapped(charge, i) ? 0 : Math.min(this.priceOf(charge), most) };
    });
    const { allowed, outcomes } = this.memory.decide(upFront, spend, refused);
    const shares = outcomes.map((outcome, i): Outcome => {
      const charge = charges[i] as Charge;
      const { limit, cost } = charge;
      const fits = outcome.allowed && !isCapped(charge, i);
      const passes = fits && allowed && !refused;
      const ownShare = Math.floor(outcome.remaining / this.fleet.census.nodesWith(limit));
      const remaining = Math.min(ownShare, Math.max(0, (room[i] as number) - (passes ? cost : 0)));
      const retryAfterMs = fits ? 0 : this.retryAfterMs(charge, outcome, isCapped(charge, i));
      if (spend && cost > 0 && (passes || limit.countsRefused)) {
        this.charge(charge, this.priceOf(charge) - outcome.cost);
        paid.push(charge);
      }
      const rationed = isCapped(charge, i) && outcome.allowed && this.bestKnown(charge).fits(cost);
      return {
        ...outcome,
        cost,
        allowed: fits,
        remaining,
        retryAfterMs,
        rationed: rationed || undefined,
      };
    });
    return decide(shares, this.fleet.backend.expectedTime(), true);
  }

  adjust(charge: Charge, chargedAt: number | undefined): void {
    this.seed(charge);
    this.charge(charge, this.priceOf(charge), chargedAt);
  }

  /** Frees a slot that Redis gave. It was counted once and not N times, so it is refunded once. */
  freeSeenSlot(refund: Charge, chargedAt: number): void {
    this.fleet.seen.store.adjust([refund], chargedAt);
    this.memory.adjust([refund], chargedAt);
  }

  /** The key's next share starts from the balance last seen, even if that is higher. */
  renew(account: Account): void {
    this.memory.reset([account, { ...account, limit: this.hourlyLimitOf(account.limit) }]);
  }

  /** Slots come back by themselves, so a share of them need not outlive its outage. */
  renewSlots(): void {
    this.memory.reset([...this.slots.values()]);
    this.slots = new AccountMap();
  }

  renewAll(): void {
    this.memory.close();
    this.memory = this.newMemory();
  }

  /** Of the tokens that this node has spent, those that have not refilled or left their window. */
  stillUsed(account: Account, tokens: number): number {
    const { limit } = account;
    const used = limit.capacity - (this.memory.usageOf(account)?.available() ?? limit.capacity);
    return Math.min(tokens, Math.ceil(used / this.fleet.census.nodesWith(limit)));
  }

  /** The fleet's usage as far as this node knows: what it last saw, and what it has spent since. */
  bestKnown(account: Account): Meter {
    const usage = this.fleet.seen.copyOf(account);
    usage.adjust(this.unconfirmed(account), undefined);
    return usage;
  }

  ifKnown(account: Account): Meter | undefined {
    const isKnown = this.fleet.seen.store.usageOf(account) ?? this.ledger.find(account);
    return isKnown && this.bestKnown(account);
  }

  private newMemory(): MemoryStore {
    return memoryOn(this.fleet.backend.expectedTime, this.fleet.seen.store.maxKeys);
  }

  private priceOf({ limit, cost }: Charge): number {
    return cost * this.fleet.census.nodesWith(limit);
  }

  private charge({ limit, key, cost }: Charge, price: number, chargedAt?: number): void {
    if (price !== 0) this.memory.adjust([{ limit, key, cost: price }], chargedAt);
    if (!this.isOnHourlyAllowance(limit)) return;
    const hourly = this.hourlyLimitOf(limit);
    this.memory.adjust([{ limit: hourly, key, cost: Math.min(cost, hourly.capacity) }], chargedAt);
  }

  /** Starts a share from the last seen balance. A later balance can lower a share, but never raise it. */
  private seed(account: Account): void {
    const { limit, key } = account;
    const share = this.memory.usageOf(account)?.available();
    if (hasSlots(limit)) {
      if (share !== undefined) return;
      const slot = { limit, key: shortKey(key) };
      this.slots.set(slot, slot);
    }
    const seen = this.fleet.seen.store.usageOf(account)?.available();
    if (seen !== undefined && seen < (share ?? Number.POSITIVE_INFINITY)) {
      this.memory.put(key, this.fleet.seen.copyOf(account));
    }
  }

  /** Tokens spent here that Redis has not yet counted. */
  private unconfirmed(account: Account): number {
    const entry = this.ledger.find(account);
    return entry ? this.stillUsed(account, Math.max(0, entry.owed + entry.inFlight)) : 0;
  }

  /** How many tokens a slow limit's two caps leave. An unused key always fits one request. */
  private roomUnderCaps(charge: Charge): number {
    const { backend, census, health, seen } = this.fleet;
    const { limit, key, cost } = charge;
    if (this.isOnHourlyAllowance(limit)) {
      const hourly = this.hourlyLimitOf(limit);
      const left = this.memory.usageOf({ limit: hourly, key })?.available() ?? hourly.capacity;
      return left === hourly.capacity ? Math.max(left, cost) : left;
    }
    const nodes = census.nodesWith(limit);
    const canConfirm =
      health.inOutage && backend.lanes.reachOf(backend.lanes.laneOf(charge)) !== 'down';
    if (!canConfirm || nodes === 1 || !limit.isSlow) return Number.POSITIVE_INFINITY;
    // Redis still takes background writes, so cap what this node has spent and not yet written back.
    const [balance, unconfirmed] = [seen.copyOf(charge).available(), this.unconfirmed(charge)];
    const room = Math.max(0, Math.floor(balance / (MARGIN * nodes)) - unconfirmed);
    return balance === limit.capacity && unconfirmed === 0 ? Math.max(room, cost) : room;
  }

  /** A node that has never reached Redis cannot know which keys are spent. */
  private isOnHourlyAllowance(limit: Limit): boolean {
    return !this.fleet.backend.reached && limit.isSlow;
  }

  /** A limit that allows this node's part of what the real one earns in an hour. */
  private hourlyLimitOf(limit: Limit): Limit {
    let hourly = this.hourlyLimits.get(limit);
    if (hourly === undefined) {
      const period = isPrepaid(limit) ? CREDITS_LAST : limit.period;
      const earned = (limit.count * HOUR) / period / this.fleet.census.nodesWith(limit);
      const rate = parseRate(`${Math.max(1, Math.floor(Math.min(earned, limit.capacity)))}/h`);
      hourly = defineLimit(`${limit.id} ration`, { rate, algorithm: slidingLog });
      this.hourlyLimits.set(limit, hourly);
    }
    return hourly;
  }

  private retryAfterMs(charge: Charge, share: Outcome, isCapped: boolean): number {
    const isWholeLimit = !isCapped && this.fleet.census.nodesWith(charge.limit) === 1;
    if (isWholeLimit) return share.retryAfterMs;
    const fleetMs = this.bestKnown(charge).decline(charge.cost).retryAfterMs;
    const shareMs = isCapped ? Number.POSITIVE_INFINITY : share.retryAfterMs;
    return Math.min(shareMs, fleetMs || LONGEST_SHARE_RETRY_MS);
  }
}
