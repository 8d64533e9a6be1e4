import { MILLISECOND } from '../core/clock.ts';
import type { Outcome } from '../core/decision.ts';
import type { Account, Store } from '../core/store.ts';
import { LONGEST_CONNECT, PAUSE_MS } from './pace.ts';

const LONGEST_CONNECT_MS = LONGEST_CONNECT / MILLISECOND;

/** The time from a process's first call after a pause until its first answer. */
interface Opening {
  readonly at: number;
  /** Whether it found the bucket full, as the server's then is too. */
  readonly isFirst: boolean;
  /** The most calls that it has had waiting. */
  backlog: number;
  wasHeld: boolean;
}

/**
 * Keeps to a rate together with other processes. Times are on `performance.now()`.
 *
 * A server's bucket starts to refill only once the first call has connected, and the store's starts
 * at once. So what the store's gains during an opening is not spent, and is then taken out of it.
 * That is rounded to whole tokens, and a call that takes a token as it comes leaves a little late instead.
 */
export class SharedPace {
  /** How many tokens it is worth asking for at once. */
  spare = 0;
  correction: Promise<void> | undefined = undefined;
  /** The longest opening since one found the bucket full. */
  private lagMs = 0;
  private readonly tokenMs: number;
  private activeAt = Number.NEGATIVE_INFINITY;
  private opening: Opening | undefined = undefined;

  constructor(
    private readonly store: Store,
    private readonly account: Account,
  ) {
    this.tokenMs = account.limit.period / account.limit.count / MILLISECOND;
  }

  get heldUntil(): number {
    const { opening } = this;
    return opening?.wasHeld ? opening.at + LONGEST_CONNECT_MS : 0;
  }

  /** Notes the store's answer. A bucket that had to be waited for is not idle, however full it was. */
  saw(
    allowed: boolean,
    { remaining, cost, allowed: fits }: Outcome,
    wanted: number,
    hasWaited: boolean,
    askedAt: number,
  ): void {
    const now = performance.now();
    if (allowed && now > this.activeAt + PAUSE_MS) {
      const isFirst = !hasWaited && remaining + cost >= this.account.limit.capacity;
      this.opening ??= { at: askedAt, isFirst, backlog: 0, wasHeld: false };
    }
    if (allowed) this.activeAt = now;
    // A call that only lacked a slot says nothing against the rate.
    this.spare = fits ? remaining : Math.min(remaining, cost >> 1);

    const { opening } = this;
    if (opening && now < opening.at + LONGEST_CONNECT_MS) {
      this.spare = Math.min(this.spare, remaining - this.gained(opening, now));
      opening.backlog = Math.max(opening.backlog, wanted);
      opening.wasHeld = this.spare < 1;
    }
  }

  /** How long a call that has been granted must wait. A bucket of one token would make every call wait. */
  delayOf({ resetMs }: Outcome): number {
    const { tokenMs, opening, lagMs } = this;
    const { capacity } = this.account.limit;
    const mostMs = Math.max(lagMs, opening ? performance.now() - opening.at : 0);
    const aheadMs = capacity * tokenMs - resetMs;
    return capacity > 1 ? Math.min(mostMs, tokenMs / 2, LONGEST_CONNECT_MS) - aheadMs : 0;
  }

  answered(now: number): void {
    const { opening } = this;
    this.activeAt = now;
    this.opening = undefined;
    if (!opening) return;
    this.lagMs = Math.max(opening.isFirst ? 0 : this.lagMs, now - opening.at);
    // A store that has failed says so to the next call.
    this.correction = this.correct(opening, now).catch(() => {});
  }

  private async correct(opening: Opening, now: number): Promise<void> {
    const { store, account } = this;
    // However long the answer took, a bucket cannot have gained more than it holds.
    let cost = Math.min(this.gained(opening, now), opening.backlog - 1, account.limit.capacity);
    if (cost <= 0 || !(opening.isFirst || opening.wasHeld)) return;
    // Only the first may leave a debt, or a fleet would pay for one delay many times over.
    if (!opening.isFirst) {
      cost = Math.min(cost, (await store.peek([{ ...account, cost: 0 }])).remaining);
    }
    this.spare = 0;
    if (cost > 0) await store.adjust([{ ...account, cost }]);
  }

  private gained({ at }: Opening, now: number): number {
    return Math.round(Math.min(now - at, LONGEST_CONNECT_MS) / this.tokenMs);
  }
}
