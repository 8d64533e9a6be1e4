// Restores the usage of slow limits after Redis has restarted, failed over or evicted keys. It sweeps
// through the usage that this node last saw, and puts back whatever Redis may have lost.

import type { Account } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import type { Loss } from '../backend.ts';
import { Verb } from '../operation.ts';
import { putBack, type RepairContext } from './background.ts';

// Kept small, because every node sweeps at the same time and decisions queue behind these calls.
const KEYS_AT_ONCE = 128;
const LEAST_REST_MS = 1000;
// A Redis that is always evicting is asked about this many keys a second, by the whole fleet.
const AUDITED_PER_SECOND = 10_000;

export class Recovery {
  /** By lane, when its server was last replaced, on Redis's clock. Any earlier usage may be gone. */
  private readonly replacedAt: number[] = [];
  /** The same for a loss of any kind, evictions included. */
  private readonly lostAt: number[] = [];
  private readonly beingPutBack = new AccountMap<true>();
  private isClosed = false;
  private isHurried = false;
  private endRest = (): void => {};
  private needsSweep = false;
  /** Whether Redis has lost data lately, so that a sweep or the rest after it is under way. */
  isRunning = false;

  constructor(private readonly fleet: RepairContext) {}

  lostData(lanes: readonly number[], loss: Exclude<Loss, 'flushed'>, at: number): void {
    for (const lane of lanes) {
      this.lostAt[lane] = Math.max(at, this.lostAt[lane] ?? 0);
      if (loss === 'replaced') this.replacedAt[lane] = Math.max(at, this.replacedAt[lane] ?? 0);
    }
    if (loss === 'replaced') this.hurry();
    this.needsSweep = true;
    if (!this.isRunning) this.run();
  }

  /** Ends the rest between two sweeps. */
  hurry(): void {
    this.isHurried = true;
    this.endRest();
  }

  /** Whether Redis may have lost a key since this node saw it at that time. */
  mayBeLost(account: Account, seenAt: number): boolean {
    return seenAt < (this.lostAt[this.fleet.backend.lanes.laneOf(account)] ?? 0);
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
    const usage = account.limit.isSlow ? seen.asSeen(account) : undefined;
    const isStale = usage && usage.at < (this.replacedAt[backend.lanes.laneOf(account)] ?? 0);
    if (!isStale || this.beingPutBack.get(account)) return undefined;
    this.beingPutBack.set(account, true);
    return putBack(this.fleet, account.key, usage).then(() => this.beingPutBack.delete(account));
  }

  private async run(): Promise<void> {
    this.isRunning = true;
    while (this.needsSweep && !this.isClosed) {
      this.needsSweep = false;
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

  /** Gives how many keys it asked about. Keys of a lane that is down are left for the next sweep. */
  private async sweep(): Promise<number> {
    const { backend, census, seen, send } = this.fleet;
    // Read the latest notices first, so that a key that another node has reset is not put back.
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
      if (declared && !declared.isSlow) continue;
      const [usage, key] = [seen.store.storedUsage(id, short), seen.wholeKey(short)];
      if (!usage || key === undefined || !usage.limit.isSlow) continue;
      const account = { limit: usage.limit, key, cost: 0 };
      if (!this.mayBeLost(account, usage.at) || usage.expiresAt() <= backend.expectedTime())
        continue;
      if (backend.lanes.reachOf(backend.lanes.laneOf(account)) === 'down') {
        this.needsSweep = true;
        continue;
      }
      asked++;
      // After evictions a peek is enough, since Suspects notices a missing key in the answer.
      calls.push(this.putBackIfStale(account) ?? send(Verb.peek, account));
    }
    await Promise.all(calls);
    return asked;
  }
}
