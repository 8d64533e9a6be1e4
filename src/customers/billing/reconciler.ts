// Brings the store's count of spent credits back to the database's, when a fault has made them differ. A node that
// is killed leaves the count too high, and an outage of Redis can leave it too low.

import { defineLimit } from '../../algorithms/define-limit.ts';
import { slidingLog } from '../../algorithms/sliding-log.ts';
import { inPages } from '../../core/pace.ts';
import { parseRate } from '../../core/rate.ts';
import { sleep } from '../../core/sleep.ts';
import type { Store } from '../../core/store.ts';
import { isInFleet } from '../../core/store-roles.ts';
import type { CreditAccount, Credits } from './credits.ts';
import type { Ledgers } from './ledgers.ts';

const CUSTOMERS_AT_ONCE = 200;
/** Longer than usage takes to reach the database. */
const SETTLING_MS = 6000;
const [LEAST_REST_MS, LONGEST_REST_MS] = [2000, 600_000];
/** A round is followed by a rest of this many times its own length. */
const REST_FACTOR = 100;

/** This limit serves as a fleet-wide lock on each account. Spending its key `PAUSED` tells every node that some usage is unsaved. */
const TURNS = defineLimit('credits (turns)', { rate: parseRate('1/6s'), algorithm: slidingLog });
const PAUSED = { limit: TURNS, key: 'paused', cost: 1 };

const differs = ({ recorded, counted = recorded }: CreditAccount): boolean => counted !== recorded;
const nameOf = ({ customer, limit }: CreditAccount): string => `${customer}\n${limit}`;

export class Reconciler {
  private readonly stop = new AbortController();
  private readonly running: Promise<void>;

  constructor(
    private readonly credits: Credits,
    private readonly ledgers: Ledgers,
    private readonly store: Store,
    /** Whether the database can be asked, and has all that belongs in it. */
    private readonly isReady: () => boolean,
    private readonly onCorrected: (account: CreditAccount, amount: number) => void,
  ) {
    this.running = this.run().catch(() => {});
  }

  /** Call it every few seconds for as long as this node has usage that the database lacks. */
  async pause(): Promise<void> {
    if (!this.ledgers.isEmpty) await this.store.adjust([PAUSED]);
  }

  close(): Promise<void> {
    this.stop.abort();
    return this.running;
  }

  private async run(): Promise<void> {
    const { store, stop } = this;
    for (let restMs = 0; ; ) {
      await sleep(restMs, stop.signal);
      const startedAt = performance.now();
      // Outages are logged where they are found, and the next round tries again.
      const found = await this.differing(this.ledgers.customers()).catch(() => []);
      const nodes = isInFleet(store) ? store.fleetSize : 1;
      restMs = nodes * Math.max(LEAST_REST_MS, REST_FACTOR * (performance.now() - startedAt));
      restMs = Math.min(restMs, LONGEST_REST_MS);
      if (found.length === 0) continue;
      await sleep(SETTLING_MS, stop.signal);
      await this.correct(found).catch(() => {});
    }
  }

  private async differing(customers: Iterable<string>): Promise<CreditAccount[]> {
    const found: CreditAccount[] = [];
    for await (const page of inPages(customers, CUSTOMERS_AT_ONCE)) {
      if (this.stop.signal.aborted || !this.isReady()) return [];
      found.push(...(await this.credits.accountsOf(page)).filter(differs));
    }
    return found;
  }

  private async correct(earlier: readonly CreditAccount[]): Promise<void> {
    const { credits, store } = this;
    const before = new Map(earlier.map((account) => [nameOf(account), account]));
    for await (const page of inPages(
      new Set(earlier.map(({ customer }) => customer)),
      CUSTOMERS_AT_ONCE,
    )) {
      const accounts = await this.differing(page);
      const isPaused = !(await store.peek([PAUSED])).allowed;
      for (const account of accounts) {
        const amount = correctionOf(before.get(nameOf(account)), account);
        if (amount === 0 || (amount < 0 && isPaused)) continue;
        const turn = await store.consume([{ limit: TURNS, key: nameOf(account), cost: 1 }]);
        if (!turn.allowed || turn.degraded) continue;
        await credits.recount(account, amount);
        this.onCorrected(account, amount);
      }
    }
  }
}

/** A count that is too low is raised even under traffic. A high one may just be ahead of unsaved usage, so it is lowered only if neither figure has moved. */
function correctionOf(before: CreditAccount | undefined, now: CreditAccount): number {
  if (before?.counted === undefined || now.counted === undefined) return 0;
  const [was, is] = [before.recorded - before.counted, now.recorded - now.counted];
  if (is > 0) return Math.max(0, Math.min(was, is));
  return before.counted === now.counted && was === is ? is : 0;
}
