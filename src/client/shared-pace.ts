import { MILLISECOND } from '../core/clock.ts';
import type { Account, Store } from '../core/store.ts';
import { LONGEST_CONNECT } from './pace.ts';

const LONGEST_CONNECT_MS = LONGEST_CONNECT / MILLISECOND;
const ASK_AGAIN_WITHIN_MS = 60_000;

/** Keeps to a rate together with other processes. Times are on `performance.now()`. */
export class SharedPace {
  /** When the store is next worth asking. */
  opensAt = 0;
  private spare = 0;
  /** Set from when this process finds the bucket full until its first answer. */
  private opening: { readonly at: number; used: number } | undefined = undefined;

  constructor(
    private readonly store: Store,
    private readonly account: Account,
  ) {}

  /** Gives how many calls may go now. It takes several at once, since the store may be far. */
  async take(wanted: number): Promise<number> {
    const { capacity } = this.account.limit;
    const cost = Math.max(1, Math.min(wanted, this.spare));
    const { allowed, remaining, retryAfterMs } = await this.store.consume([
      { ...this.account, cost },
    ]);
    const now = performance.now();
    this.spare = remaining;
    if (allowed && remaining + cost >= capacity) this.opening ??= { at: now, used: 0 };
    if (this.opening) this.opening.used = Math.max(this.opening.used, capacity - remaining);
    if (allowed) return cost;
    if (cost > 1) this.spare = Math.min(remaining, cost >> 1);
    else this.opensAt = now + Math.min(retryAfterMs, ASK_AGAIN_WITHIN_MS);
    if (this.opening && cost === 1) this.holdForAnswer(this.opening.at);
    return 0;
  }

  /**
   * The server's bucket starts to refill only once the first call has connected. So the process
   * that sent that call takes back what this one has gained in the meantime.
   */
  answered(now: number): void {
    const { opening, account } = this;
    if (opening === undefined) return;
    this.opening = undefined;
    this.opensAt = 0;
    const elapsed = Math.min(now - opening.at, LONGEST_CONNECT_MS) * MILLISECOND;
    const gained = Math.round((elapsed * account.limit.count) / account.limit.period);
    const cost = Math.min(gained, opening.used);
    // A store that has failed says so to the next call.
    if (cost > 0) Promise.resolve(this.store.adjust([{ ...account, cost }])).catch(() => {});
  }

  private holdForAnswer(openedAt: number): void {
    this.opensAt = Math.max(this.opensAt, openedAt + LONGEST_CONNECT_MS);
  }
}
