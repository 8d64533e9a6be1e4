import { randomBytes } from 'node:crypto';
import { pace } from '../core/pace.ts';
import {
  type MapFactory,
  RemoteUnavailableError,
  type ReplicatedMap,
} from '../core/replicated-map.ts';
import { DAY_MS, dayOf, UsageCounter } from './usage-counter.ts';

export const KEPT_DAYS = 400;
const SAVE_EVERY_MS = 3000;
const COMPARE_EVERY_MS = 3_600_000;
/** A map of this node's alone: each day that it has, with the remote's head when they last agreed. */
const DAYS = 'usage-days';

const nameOf = (day: string): string => `usage.${day}`;
export const keepUntilOf = (day: string): number => Date.parse(day) + (KEPT_DAYS + 1) * DAY_MS;

/**
 * Keeps the usage of every process of the fleet, in a map for each day. Each process writes only
 * its own pages, and copies those of the others, so that any node can put them all back.
 */
export class UsageHistory {
  readonly counter: UsageCounter;
  private readonly writer = randomBytes(6).toString('base64url');
  private readonly timer = setInterval(() => this.tick(), SAVE_EVERY_MS).unref();
  /** Days whose maps are in memory. */
  private readonly inMemory = new Set<string>();
  /** Days with pages of ours that the remote may lack. */
  private readonly unshared = new Set<string>();
  private readonly turns = new Map<string, Promise<unknown>>();
  private compared = { losses: -1, at: 0 };
  private isTicking = false;
  private isComparing = false;
  private isClosed = false;

  private constructor(
    private readonly maps: MapFactory,
    private readonly days: ReplicatedMap,
    /** Tells the time, and of the remote's losses. */
    private readonly customers: ReplicatedMap,
    private readonly isWanted: () => boolean,
    private readonly onFault: (error: unknown) => void,
  ) {
    days.remote = undefined;
    this.counter = new UsageCounter(() => customers.now);
  }

  /** `isWanted` says whether any caller can have a name. Until then the remote is left alone. */
  static async open(
    maps: MapFactory,
    isWanted: () => boolean,
    onFault: (error: unknown) => void,
  ): Promise<UsageHistory> {
    return new UsageHistory(
      maps,
      await maps.open(DAYS),
      await maps.open('customers'),
      isWanted,
      onFault,
    );
  }

  get today(): string {
    return dayOf(this.customers.now);
  }

  /** Every day that is kept, the oldest first. */
  get keptDays(): string[] {
    const { now } = this.customers;
    return Array.from({ length: KEPT_DAYS + 1 }, (_, i) => dayOf(now - (KEPT_DAYS - i) * DAY_MS));
  }

  /** Lends a day's map, with all that the fleet has. Rejects if the remote is away. */
  withDay<Result>(
    day: string,
    use: (map: ReplicatedMap) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.inTurn(day, async (map) => {
      await map.remote?.catchUp();
      this.unshared.delete(day);
      return use(map);
    });
  }

  /** Hands what has been counted to the maps. */
  async flush(): Promise<void> {
    const pages = this.counter.changed.splice(0);
    const pause = pace();
    for (const dayEnd of new Set(pages.map((page) => page.dayEnd))) {
      const day = dayOf(dayEnd - 1);
      await this.inTurn(day, async (map) => {
        this.unshared.add(day);
        for (const page of pages.filter((each) => each.dayEnd === dayEnd)) {
          map.put(`${this.writer}.${page.number}`, page.take(), keepUntilOf(day));
          await pause();
        }
      });
    }
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.timer);
    await this.flush();
    await this.share([...this.unshared]);
    await Promise.all(this.turns.values());
    if (this.unshared.size > 0 && this.days.copy === undefined)
      this.onFault(
        new Error('Redis is away and there is no state folder, so recent usage is lost'),
      );
  }

  private async tick(): Promise<void> {
    if (this.isTicking) return;
    this.isTicking = true;
    try {
      await this.flush();
      if (!this.isWanted() && this.days.entries.size === 0) return;
      // Other nodes finish writing a day just after it ends.
      const recent = [this.today, dayOf(this.customers.now - 60_000)];
      await this.share([...new Set([...recent, ...this.unshared, ...this.inMemory])]);
      this.compareIfDue();
    } catch (error) {
      this.onFault(error);
    } finally {
      this.isTicking = false;
    }
  }

  private async share(days: string[]): Promise<void> {
    for (const day of days) await this.withDay(day, () => {}).catch(ignoreOutage);
  }

  /** Goes through the past days at the start, after a loss, and now and then in case of eviction. */
  private compareIfDue(): void {
    const { now, remote } = this.customers;
    const losses = remote?.losses ?? 0;
    if (
      this.isComparing ||
      (losses === this.compared.losses && Math.abs(now - this.compared.at) < COMPARE_EVERY_MS)
    )
      return;
    this.isComparing = true;
    this.compareAll()
      .then(() => {
        this.compared = { losses, at: now };
      }, ignoreOutage)
      .catch(this.onFault)
      .finally(() => {
        this.isComparing = false;
      });
  }

  private async compareAll(): Promise<void> {
    const kept = this.keptDays;
    const tooOld = [...this.days.entries.keys()].filter((day) => day < (kept[0] as string));
    // A clock that has jumped ahead by mistake must not delete history.
    for (const day of this.customers.jumpInDoubt() ? [] : tooOld) {
      await this.inTurn(day, (map) => {
        for (const id of [...map.entries.keys()]) map.drop(id);
      });
      this.days.drop(day);
    }
    for (const day of this.customers.remote ? kept.reverse() : []) {
      const head = await this.maps.headOf(nameOf(day));
      if (this.isClosed) return;
      if (head === (this.days.get(day) ?? '')) continue;
      await this.withDay(day, async (map) => {
        await map.copy?.save().catch(() => {});
        // With the head from before, a write that came meanwhile is fetched next time.
        this.days.put(day, head || 'unshared', 0);
      });
    }
  }

  /** One use of a day at a time, so that none closes its map under another. */
  private inTurn<Result>(
    day: string,
    use: (map: ReplicatedMap) => Result | Promise<Result>,
  ): Promise<Result> {
    const done = Promise.resolve(this.turns.get(day)).then(async () => {
      const map = await this.maps.open(nameOf(day));
      this.inMemory.add(day);
      try {
        return await use(map);
      } finally {
        if (map.entries.size > 0 && this.days.get(day) === undefined)
          this.days.put(day, 'unshared', 0);
        if (day < dayOf(this.customers.now - 60_000) && !this.unshared.has(day)) {
          this.inMemory.delete(day);
          await this.maps.close(nameOf(day)).catch(() => {});
        }
      }
    });
    this.turns.set(
      day,
      done.catch(() => {}),
    );
    return done;
  }
}

/** The next round makes up for it. */
function ignoreOutage(error: unknown): void {
  if (!(error instanceof RemoteUnavailableError)) throw error;
}
