import { DAY, MILLISECOND, toMicroseconds } from '../core/clock.ts';
import { type Decision, decide, type Outcome } from '../core/decision.ts';
import type { BanRule } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import { type Account, type Charge, type Store, whenAnswered } from '../core/store.ts';
import { type Estimates, estimates, type KeepsMaps, keepsMaps } from '../core/store-roles.ts';

const MAX_BANS = 100_000;

/** As it is stored. Times are in epoch milliseconds. */
export interface Ban {
  readonly until: number;
  /** When its limit has room again, which may be later. */
  readonly retryAt: number;
  /** How long it was. 0 for one that `block` made, which holds under any limit and does not grow. */
  readonly ms: number;
}

type BanningStore = Store & KeepsMaps & Estimates;

const byStore = new WeakMap<Store, Bans>();

const idOf = ({ limit, key }: { limit: { name: string }; key: string }): string =>
  JSON.stringify([limit.name, key]);

/** The keys that are shut out of a store's limits. Every node has them all. */
export class Bans {
  /** By the limit's name, and then by key. An expired ban is kept for as long as it would double the next. */
  readonly byLimit = new Map<string, Map<string, Ban>>();
  private readonly map: ReplicatedMap;

  private constructor(private readonly store: BanningStore) {
    this.map = store.replicatedMap('bans');
    this.map.watch((id, text) => {
      const [name, key] = JSON.parse(id) as [string, string];
      const bans = this.byLimit.get(name) ?? new Map();
      if (text === '') bans.delete(key);
      else bans.set(key, JSON.parse(text));
      if (bans.size > 0) this.byLimit.set(name, bans);
      else this.byLimit.delete(name);
    });
  }

  /** Undefined for a store that keeps none. */
  static of(store: Store): Bans | undefined {
    if (!byStore.has(store) && keepsMaps(store) && estimates(store))
      byStore.set(store, new Bans(store));
    return byStore.get(store);
  }

  /** Set while the fleet's bans are being read for the first time. */
  get loading(): Promise<void> | undefined {
    return this.map.remote?.loading;
  }

  get now(): number {
    return this.map.now;
  }

  /** The refusal of a request with a banned key. It costs the store no call. */
  refusal(charges: readonly Charge[]): Decision | undefined {
    if (this.byLimit.size === 0) return undefined;
    this.map.sweep(1);
    if (!charges.some((charge) => this.inForce(charge))) return undefined;
    const decision = this.applyTo(this.store.estimate(charges), charges);
    // The ban may have ended in between, and an estimate admits nobody.
    return decision.allowed ? undefined : decision;
  }

  /** Counts a refusal against the keys that earned it. Gives the decision, with any ban that follows. */
  afterRefusal(
    decision: Decision,
    charges: readonly Charge[],
    observer: Observer,
  ): Decision | Promise<Decision> {
    const strikes = decision.outcomes.map((outcome, i) => {
      const charge = charges[i] as Charge;
      if (!isEarned(outcome, decision) || this.inForce(charge)) return undefined;
      const retryAt = decision.at + outcome.retryAfterMs;
      return whenAnswered(
        this.strike(charge),
        (isOut) => isOut && this.ban(charge, retryAt, observer),
      );
    });
    const counted = strikes.some((each) => each instanceof Promise)
      ? Promise.all(strikes)
      : strikes;
    return whenAnswered<unknown, Decision>(counted, () => this.applyTo(decision, charges));
  }

  inForce({ limit, key }: Account): Ban | undefined {
    const ban = this.byLimit.get(limit.name)?.get(key);
    const applies = ban && !limit.shadow && (limit.ban !== undefined || ban.ms === 0);
    if (!applies) return undefined;
    const { now } = this;
    if (ban.until <= now) return undefined;
    if (this.map.remote || ban.ms === 0 || ban.until - now <= ban.ms + 1) return ban;
    // The ban has more time left than its length, so the clock was put back. Restart it from that moment.
    const setAt = (this.map.jumpInDoubt()?.to ?? Number.POSITIVE_INFINITY) / MILLISECOND;
    const until = Math.min(now, setAt) + ban.ms;
    const restarted = { until, retryAt: until, ms: ban.ms };
    this.put({ limit, key }, restarted, until);
    return until > now ? restarted : undefined;
  }

  /** It never shortens a ban. */
  block(account: Account, ms: number): Promise<void> | undefined {
    const extend = (): Promise<void> | undefined => {
      const until = Math.max(this.now + ms, this.inForce(account)?.until ?? 0);
      return this.put(account, { until, retryAt: until, ms: 0 }, until);
    };
    return this.loading?.then(extend) ?? extend();
  }

  /** Also forgets the key's refusals and earlier bans. */
  lift(account: Account): Promise<unknown> | undefined {
    const { limit, key } = account;
    const isKnown = this.byLimit.get(limit.name)?.has(key);
    const strikes = limit.ban?.strikes;
    const steps = [
      isKnown && this.map.put(idOf(account), '', this.now),
      strikes && this.store.reset([{ limit: strikes, key }]),
    ];
    return this.store.shared ? Promise.all(steps) : undefined;
  }

  /** Counts one refusal, and gives whether the key has now earned a ban. */
  private strike({ limit, key }: Charge): boolean | Promise<boolean> {
    const { strikes } = limit.ban as BanRule;
    if (strikes === undefined) return true;
    return whenAnswered(
      this.store.consume([{ limit: strikes, key, cost: 1 }]),
      ({ remaining, degraded, outcomes }) => remaining === 0 && !degraded && !outcomes[0]?.pooled,
    );
  }

  private ban(account: Account, retryAt: number, observer: Observer): void {
    // Another request may have earned it while this one's strike was counted.
    if (this.inForce(account)) return;
    const { forMs, upToMs } = account.limit.ban as BanRule;
    const last = this.map.get(idOf(account));
    if (last === undefined && this.map.entries.size >= MAX_BANS) {
      this.map.sweep(16);
      observer.banned?.(account, 0);
      return;
    }
    const ms = Math.min(upToMs, Math.max(forMs, last ? 2 * (JSON.parse(last) as Ban).ms : 0));
    const until = this.now + ms;
    const rememberedMs = upToMs > forMs ? DAY / MILLISECOND : 0;
    this.put(account, { until, retryAt: Math.max(until, retryAt), ms }, until + rememberedMs);
    observer.banned?.(account, ms);
  }

  private put(account: Account, ban: Ban, keepUntil: number): Promise<void> | undefined {
    return this.map.put(idOf(account), JSON.stringify(ban), keepUntil);
  }

  private applyTo(decision: Decision, charges: readonly Charge[]): Decision {
    const { now } = this;
    const outcomes = decision.outcomes.map((outcome, i): Outcome => {
      const ban = this.inForce(charges[i] as Charge);
      if (ban === undefined) return outcome;
      // Whole microseconds first, so that a fraction does not round a whole hour up.
      const waitMs = Math.max(
        1,
        Math.ceil((toMicroseconds(ban.retryAt) - toMicroseconds(now)) / MILLISECOND),
      );
      const retryAfterMs = Math.max(outcome.retryAfterMs, waitMs);
      const resetMs = Math.max(outcome.resetMs, waitMs);
      return { ...outcome, allowed: false, remaining: 0, retryAfterMs, resetMs, banned: true };
    });
    return decide(outcomes, toMicroseconds(decision.at), decision.degraded);
  }
}

/** Whether a refusal counts towards a ban. None does under a shadow, in an outage, from a full table's estimate, or for a cost that can never fit. */
function isEarned(
  { limit, allowed, retryAfterMs, pooled, part }: Outcome,
  decision: Decision,
): boolean {
  const isExact = !pooled && !(part ?? decision).degraded;
  return (
    !allowed && limit.ban !== undefined && !limit.shadow && isExact && Number.isFinite(retryAfterMs)
  );
}
