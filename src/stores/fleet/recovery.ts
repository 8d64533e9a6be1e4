import type { Meter } from '../../algorithms/meter.ts';
import type { Account } from '../../core/store.ts';
import { AccountMap } from '../account-map.ts';
import { isSlow, type Loss } from './backend.ts';
import type { FleetContext } from './context.ts';
import { type PutBack, type Result, Verb } from './operation.ts';

// Every node does this at once, and decisions wait behind it.
const KEYS_AT_ONCE = 128;
const LEAST_REST_MS = 1000;
// A Redis that is always evicting is asked about this many keys a second, by the whole fleet.
const AUDITED_PER_SECOND = 10_000;

export function putBack({ send }: FleetContext, key: string, usage: Meter): Promise<Result> {
  const request: PutBack = { limit: usage.limit, key, cost: 0, usage };
  return send(Verb.putBack, request);
}

/** Goes through what this node last saw of slow limits, after Redis may have lost some of it. */
export class Recovery {
  /** By lane, on Redis's clock: what was seen before these times may be gone. */
  private readonly replacedAt: number[] = [];
  private readonly lostAt: number[] = [];
  private readonly beingPutBack = new AccountMap<true>();
  private isClosed = false;
  private isHurried = false;
  private endRest = (): void => {};
  private isWanted = false;
  isRunning = false;

  constructor(private readonly fleet: FleetContext) {}

  lostData(lanes: readonly number[], loss: Exclude<Loss, 'flushed'>, at: number): void {
    for (const lane of lanes) {
      this.lostAt[lane] = at;
      if (loss === 'replaced') this.replacedAt[lane] = at;
    }
    if (loss === 'replaced') this.hurry();
    this.isWanted = true;
    if (!this.isRunning) this.run();
  }

  /** Ends the rest between two sweeps. */
  hurry(): void {
    this.isHurried = true;
    this.endRest();
  }

  /** Whether Redis may have lost a key since this node saw it at that time. */
  mayBeLost(account: Account, seenAt: number): boolean {
    return seenAt < (this.lostAt[this.fleet.backend.laneOf(account)] ?? 0);
  }

  /** Puts back what a replaced server may lack of these keys, ahead of anything else for them. */
  sendFor(accounts: readonly Account[]): void {
    if (this.replacedAt.length > 0) for (const account of accounts) this.putBackIfStale(account);
  }

  close(): void {
    this.isClosed = true;
    this.hurry();
  }

  private putBackIfStale(account: Account): Promise<unknown> | undefined {
    const { backend, seen } = this.fleet;
    const usage = isSlow(account.limit) ? seen.asSeen(account) : undefined;
    const isStale = usage && usage.at < (this.replacedAt[backend.laneOf(account)] ?? 0);
    if (!isStale || this.beingPutBack.get(account)) return undefined;
    this.beingPutBack.set(account, true);
    return putBack(this.fleet, account.key, usage).then(() => this.beingPutBack.delete(account));
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    while (this.isWanted && !this.isClosed) {
      this.isWanted = false;
      this.isHurried = false;
      const keys = await this.sweep();
      const restMs = (1000 * keys * this.fleet.census.fleetSize) / AUDITED_PER_SECOND;
      await this.restFor(Math.max(LEAST_REST_MS, restMs));
    }
    this.isRunning = false;
  }

  private restFor(ms: number): Promise<void> {
    return new Promise((resolve) => {
      this.endRest = resolve;
      if (this.isHurried) resolve();
      else setTimeout(resolve, ms).unref();
    });
  }

  /** Gives how many keys it asked about. Those that Redis could not take are left for the next. */
  private async sweep(): Promise<number> {
    const { backend, census, seen, send } = this.fleet;
    // Word of a reset comes first, so that none is undone.
    await backend.checkIn([]);
    let [asked, visited] = [0, 0];
    let calls: Promise<unknown>[] = [];
    for (const [id, short] of seen.store.entries()) {
      if (++visited % KEYS_AT_ONCE === 0) {
        await (calls.length > 0 ? Promise.all(calls) : new Promise(setImmediate));
        calls = [];
      }
      if (this.isClosed) break;
      const declared = census.limitWith(id);
      if (declared && !isSlow(declared)) continue;
      const [usage, key] = [seen.store.storedUsage(id, short), seen.wholeKey(short)];
      if (!usage || key === undefined || !isSlow(usage.limit)) continue;
      const account = { limit: usage.limit, key, cost: 0 };
      if (!this.mayBeLost(account, usage.at) || usage.expiresAt() <= backend.expectedTime())
        continue;
      if (backend.reachOf(backend.laneOf(account)) === 'down') {
        this.isWanted = true;
        continue;
      }
      asked++;
      // A look is enough where a key may have been evicted: if it has, that shows in the answer.
      calls.push(this.putBackIfStale(account) ?? send(Verb.peek, account));
    }
    await Promise.all(calls);
    return asked;
  }
}
