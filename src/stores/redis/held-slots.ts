import { SECOND, toMicroseconds } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import { hasSlots, type Limit } from '../../core/limit.ts';
import type { Charge } from '../../core/store.ts';
import { epochWindows } from '../../core/windows.ts';
import type { ExactStore } from './exact-store.ts';

/** A slot lapses at the end of the window after its own. Part of the stored format. */
const WINDOW = 5 * SECOND;
// This node only estimates Redis's time, and must be sure which window a renewal lands in.
const EDGE = SECOND / 2;
const TICK_MS = 200;
// More at once would wait behind each other for longer than the timeout.
const MAX_RENEWALS = 2048;

const windowAt = epochWindows(WINDOW);
const lapsingLimits = new WeakMap<Limit, Limit>();

/** The charge as Redis must see it: with slots that outlive a dead node by two windows at most. */
export function lapsing(charge: Charge): Charge {
  if (!hasSlots(charge.limit)) return charge;
  const limit = lapsingLimits.get(charge.limit) ?? { ...charge.limit, period: WINDOW, windowAt };
  lapsingLimits.set(charge.limit, limit);
  return { limit, key: charge.key, cost: charge.cost };
}

interface Slot {
  readonly charge: Charge;
  /** A time in the window that counts it, in epoch microseconds. */
  at: number;
  /** The connection that it was taken over. Undefined if only this node's share of an outage counts it. */
  session: object | undefined;
}

/** Keeps the slots of requests in flight from lapsing, by moving them into each new window. */
export class HeldSlots {
  private readonly central: ExactStore;
  private readonly slots = new Set<Slot>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(central: ExactStore) {
    this.central = central;
  }

  hold(charge: Charge, { at, degraded }: Decision): () => Promise<void> {
    const session = degraded ? undefined : this.central.sessionOf(charge);
    const slot = { charge: lapsing(charge), at: toMicroseconds(at), session };
    this.slots.add(slot);
    this.timer ??= setInterval(() => this.renewSome(), TICK_MS).unref();
    return async () => {
      if (this.slots.delete(slot)) await this.free(slot);
    };
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    const slots = [...this.slots];
    this.slots.clear();
    await Promise.allSettled(slots.map((slot) => this.free(slot)));
  }

  private renewSome(): void {
    if (this.slots.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    const now = this.central.expectedTime();
    const { start, end } = windowAt(now);
    if (now < start + EDGE || now > end - EDGE) return;
    let room = MAX_RENEWALS;
    for (const slot of this.slots) {
      const isDue =
        slot.at < start || (!this.isInRedis(slot) && this.central.isAvailable(slot.charge));
      if (!isDue) continue;
      if (room-- === 0) return;
      // Taken anew before it is freed, so that nobody slips in between.
      const session = this.central.isAvailable(slot.charge)
        ? this.central.sessionOf(slot.charge)
        : undefined;
      Promise.allSettled([this.central.adjust([slot.charge]), this.free(slot)]);
      slot.at = now;
      slot.session = session;
    }
  }

  /** A Redis that has restarted may have forgotten it, and freeing it would then free another's. */
  private isInRedis({ charge, session }: Slot): boolean {
    return session !== undefined && session === this.central.sessionOf(charge);
  }

  private async free(slot: Slot): Promise<void> {
    const { charge, at } = slot;
    const refunds = [{ ...charge, cost: -charge.cost }];
    if (this.isInRedis(slot)) await this.central.adjust(refunds, at);
    else this.central.undo(refunds, { at: at / 1000, degraded: true });
  }
}
