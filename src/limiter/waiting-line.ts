import type { Admission } from '../admission/admission.ts';
import type { Decision } from '../core/decision.ts';
import { Heap, type HeapItem } from '../core/heap.ts';
import type { Account } from '../core/store.ts';
import { ALONE, type Place, type Turns } from '../core/turns.ts';

export type Admit = () => Admission | Promise<Admission>;

// setTimeout overflows at about 25 days and fires at once.
const LONGEST_NAP_MS = 86_400_000;

interface Waiter extends HeapItem {
  readonly rank: number;
  readonly order: number;
  readonly admit: Admit;
  readonly resolve: (admission: Admission) => void;
  readonly reject: (reason: unknown) => void;
}

/** Callers that wait on the same keys, by rank and then by arrival. Only the first asks the store. */
export class WaitingLine {
  private readonly waiters = new Heap<Waiter>((a, b) => (a.rank - b.rank || a.order - b.order) < 0);
  private readonly place: Place;
  private arrivals = 0;
  private wasWoken = false;
  private endNap: (() => void) | undefined = undefined;

  constructor(
    accounts: readonly Account[],
    turns: Turns | undefined,
    /** Called once everyone has left. Nobody may join after that. */
    private readonly onEmpty: () => void,
  ) {
    this.place = turns?.placeFor(accounts, () => this.wake()) ?? ALONE;
  }

  /** The signal must be this wait's own, since the listener stays on it. */
  join(rank: number, admit: Admit, signal: AbortSignal): Promise<Admission> {
    return new Promise((resolve, reject) => {
      const waiter = { rank, order: this.arrivals++, admit, resolve, reject, heapIndex: -1 };
      this.waiters.update(waiter);
      signal.addEventListener('abort', () => {
        if (this.waiters.first === waiter) this.wake();
        this.waiters.delete(waiter);
        reject(signal.reason);
      });
      if (waiter.order === 0) this.serve();
      else if (this.waiters.first === waiter) this.wake();
    });
  }

  wake(): void {
    this.wasWoken = true;
    this.endNap?.();
  }

  private async serve(): Promise<void> {
    for (let first = this.waiters.first; first; first = this.waiters.first) {
      // Cleared before the try, so that a slot freed meanwhile is not missed.
      this.wasWoken = false;
      const waitMs = await this.place.tryTurn(first.rank, () => this.admitFirst());
      if (waitMs > 0 && !this.wasWoken) await this.nap(waitMs);
    }
    this.place.leave();
    this.onEmpty();
  }

  /** Gives no decision if the first has failed, and so left the line. */
  private async admitFirst(): Promise<Decision | undefined> {
    const waiter = this.waiters.first;
    if (waiter === undefined) return undefined;
    try {
      const admission = await waiter.admit();
      const { decision } = admission;
      if (decision?.reason === 'never-fits') throw neverFits(decision);
      if (decision?.allowed !== false) {
        this.waiters.delete(waiter);
        waiter.resolve(admission);
      }
      return decision;
    } catch (error) {
      this.waiters.delete(waiter);
      waiter.reject(error);
      return undefined;
    }
  }

  private nap(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.min(ms, LONGEST_NAP_MS));
      this.endNap = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}

function neverFits(decision: Decision): RangeError {
  const message = `the cost is more than the limit "${decision.limitedBy}" can ever admit`;
  return new RangeError(message, { cause: decision });
}
