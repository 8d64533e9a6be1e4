import type { Decision, Outcome } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import { sleep } from '../core/sleep.ts';
import type { Account, Store } from '../core/store.ts';
import { ALONE, type Place, turnsOf } from '../core/turns.ts';
import { SharedPace } from './shared-pace.ts';

const ASK_AGAIN_WITHIN_MS = 60_000;
/** That of a limiter's `normal` priority. */
const RANK = 1;

/** Leave for some calls to go. With a slot, it is for one. */
export interface Grant {
  calls: number;
  free?: (() => void) | undefined;
}

/** Takes tokens and slots from the store for one lane, in turn with other processes. */
export class SharedGate {
  readonly pace: SharedPace | undefined;
  readonly place: Place;
  private readonly slot: Account | undefined;
  private readonly accounts: Account[];
  private askAt = 0;
  private wasWoken = false;
  private hasWaited = false;

  constructor(
    private readonly store: Store,
    rate: Limit | undefined,
    slots: Limit | undefined,
    key: string,
    private readonly onWake: () => void,
  ) {
    this.pace = rate && new SharedPace(store, { limit: rate, key });
    this.slot = slots && { limit: slots, key };
    this.accounts = [rate, slots].flatMap((limit) => (limit ? { limit, key } : []));
    this.place = turnsOf(store)?.placeFor(this.accounts, () => this.wake()) ?? ALONE;
  }

  /** When the store is next worth asking, on `performance.now()`. */
  get opensAt(): number {
    return Math.max(this.askAt, this.pace?.heldUntil ?? 0);
  }

  /** Without slots it takes several tokens at once, since the store may be far. */
  async take(wanted: number): Promise<Grant> {
    const { store, pace, slot } = this;
    const grant: Grant = { calls: 0 };
    await pace?.correction;
    this.wasWoken = false;
    const cost = slot ? 1 : Math.max(1, Math.min(wanted, pace?.spare ?? 1));
    let delayMs = 0;
    const waitMs = await this.place.tryTurn(RANK, async () => {
      const askedAt = performance.now();
      const decision = await store.consume(this.accounts.map((each) => ({ ...each, cost })));
      const outcome = decision.outcomes[0] as Outcome;
      pace?.saw(decision.allowed, outcome, wanted, this.hasWaited, askedAt);
      if (decision.allowed) {
        delayMs = pace?.delayOf(outcome) ?? 0;
        grant.calls = cost;
        grant.free = slot && this.hold(slot, decision);
      }
      // Fewer may fit, so that is no reason to wait.
      return decision.allowed || cost === 1 ? decision : undefined;
    });
    this.hasWaited = waitMs > 0;
    const now = performance.now();
    this.askAt = this.wasWoken ? 0 : now + Math.min(waitMs, ASK_AGAIN_WITHIN_MS);
    if (pace && pace.heldUntil > now) this.place.leave();
    if (delayMs > 0) await sleep(delayMs);
    return grant;
  }

  private hold(slot: Account, decision: Decision): () => void {
    const free = this.store.hold({ ...slot, cost: 1 }, decision);
    const wake = (): void => {
      turnsOf(this.store)?.wake(this.accounts);
      this.wake();
    };
    return () => Promise.resolve(free()).then(wake, wake);
  }

  private wake(): void {
    this.wasWoken = true;
    this.askAt = 0;
    this.onWake();
  }
}
