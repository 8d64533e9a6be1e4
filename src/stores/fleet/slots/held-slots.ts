// Keeps this node's concurrency slots alive in Redis. A slot lapses after two 5 s windows, so that a
// dead node's slots come back. While its request runs, it is moved into each new window.
//
// After a call with no answer, the node no longer knows how many slots Redis counts for it. It then
// takes its slots again in a new session, and frees all of the old session's. See slot-session.ts.

import { toMicroseconds } from '../../../core/clock.ts';
import { type Decision, decide } from '../../../core/decision.ts';
import { hasSlots } from '../../../core/limit.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import type { ExactDecider } from '../decide/exact.ts';
import { lapsing, Session, SLOT_WINDOW, slotWindowAt } from './slot-session.ts';

const TICK_MS = 200;
// The most slots to move in one tick. Decisions would queue behind more.
const MAX_RENEWALS = 2048;

interface Slot {
  readonly charge: Charge;
  /** A time in the window that counts it, in epoch microseconds. */
  at: number;
  /** Undefined if only this node's share of an outage counts it. */
  session: Session | undefined;
  /** Set while it is being moved to a new window or session. */
  moving: Promise<void> | undefined;
}

/** A key that may still have slots of an abandoned session, all of which must be freed. */
interface Orphan extends Account {
  readonly slot: Charge;
  state: 'waiting' | 'freeing' | 'freeAgain';
}

export const takesSlot = ({ limit }: Charge): boolean => hasSlots(limit);

export class HeldSlots {
  private readonly slots = new Set<Slot>();
  private readonly orphans = new AccountMap<Orphan>();
  private readonly sessions = new WeakMap<Decision, Session>();
  private session = new Session();
  private timer: NodeJS.Timeout | undefined = undefined;
  private soon: NodeJS.Immediate | undefined = undefined;

  constructor(private readonly exact: ExactDecider) {
    exact.node.repairs.onRecovery = (lostData) => {
      if (lostData) this.session = new Session();
      this.tickSoon();
    };
  }

  /** Has a request decided, with each slot that it takes also counted in the session's tally. */
  async consume(
    charges: readonly Charge[],
    consume: (charges: readonly Charge[]) => Promise<Decision>,
  ): Promise<Decision> {
    const { session } = this;
    const all = charges.map(lapsing);
    const sent = new Set(
      all.filter((charge) => takesSlot(charge) && this.exact.isAvailable(charge)),
    );
    const whole = await consume([...all, ...[...sent].map((slot) => session.tallyOf(slot))]);
    const outcomes = whole.outcomes.slice(0, all.length);
    const decision = decide(outcomes, toMicroseconds(whole.at), whole.degraded);
    outcomes.forEach(({ part = decision }, i) => {
      const charge = all[i] as Charge;
      if (!sent.has(charge)) return;
      if (part.degraded) this.abandon(session, charge);
      else this.sessions.set(part, session);
    });
    return decision;
  }

  hold(charge: Charge, decision: Decision): () => Promise<void> {
    const [at, session] = [toMicroseconds(decision.at), this.sessions.get(decision)];
    const slot: Slot = { charge: lapsing(charge), at, session, moving: undefined };
    this.slots.add(slot);
    this.keepTicking();
    return () => this.release(slot);
  }

  /** The work of a slot that is still held may be running, so that slot is left to lapse. */
  async close(): Promise<void> {
    this.slots.clear();
    await Promise.allSettled(this.freeOrphans());
    clearInterval(this.timer);
    clearImmediate(this.soon);
  }

  private async release(slot: Slot): Promise<void> {
    if (!this.slots.delete(slot)) return;
    if (slot.moving) await slot.moving;
    await this.free(slot);
  }

  private keepTicking(): void {
    this.timer ??= setInterval(() => this.tick(), TICK_MS).unref();
  }

  private tickSoon(): void {
    this.soon ??= setImmediate(() => {
      this.soon = undefined;
      this.tick();
    });
  }

  private tick(): void {
    if (this.slots.size + this.orphans.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    const now = this.exact.expectedTime();
    const { start } = slotWindowAt(now);
    let room = MAX_RENEWALS;
    for (const slot of this.slots) {
      const isAvailable = this.exact.isAvailable(slot.charge);
      const isDue = slot.at < start || (isAvailable && slot.session !== this.session);
      if (!isDue || slot.moving) continue;
      if (room-- === 0) return;
      if (isAvailable) slot.moving = this.move(slot);
      else this.renewHere(slot, now);
    }
    this.freeOrphans();
  }

  /** Takes the new slot before freeing the old one, so that no other request gets in between. */
  private async move(slot: Slot): Promise<void> {
    const { session } = this;
    const at = await this.adjust(session, slot.charge, 1).catch(() => undefined);
    slot.moving = undefined;
    if (at === undefined) return;
    this.free({ ...slot }).catch(() => {});
    Object.assign(slot, { at, session });
  }

  private renewHere(slot: Slot, now: number): void {
    this.exact.node.fallback.correct([slot.charge], undefined);
    this.free({ ...slot }).catch(() => {});
    Object.assign(slot, { at: now, session: undefined });
  }

  private async free({ charge, at, session }: Slot): Promise<void> {
    const { fallback } = this.exact.node;
    const refund = { ...charge, cost: -charge.cost };
    if (session === undefined) return fallback.correct([refund], at);
    if (session !== this.session) this.abandon(session, charge);
    else if ((await this.adjust(session, charge, -charge.cost, at)) !== undefined) return;
    fallback.shares.freeSeenSlot(refund, at);
    if (this.exact.isAvailable(charge)) this.tickSoon();
  }

  /** Gives Redis's time, if it answered. */
  private async adjust(
    session: Session,
    slot: Charge,
    cost: number,
    chargedAt?: number,
  ): Promise<number | undefined> {
    const charge = { ...slot, cost };
    const at = await this.exact.adjustTogether([charge, session.tallyOf(charge)], chargedAt);
    if (at === undefined) this.abandon(session, slot);
    return at;
  }

  /** Gives up a session after an unanswered call, and queues its slots on this key to be freed. */
  private abandon(session: Session, slot: Charge): void {
    if (session === this.session) this.session = new Session();
    const tally = session.tallyOf(slot);
    const orphan = this.orphans.get(tally);
    if (orphan === undefined) this.orphans.set(tally, { ...tally, slot, state: 'waiting' });
    else if (orphan.state === 'freeing') orphan.state = 'freeAgain';
    this.keepTicking();
  }

  private freeOrphans(): Promise<void>[] {
    return [...this.orphans.values()]
      .filter(({ state, slot }) => state === 'waiting' && this.exact.isAvailable(slot))
      .map(async (orphan) => {
        Object.assign(orphan, { state: 'freeing' });
        const isDone = await this.freeAll(orphan).catch(() => true);
        if (isDone && orphan.state === 'freeing') this.orphans.delete(orphan);
        orphan.state = 'waiting';
      });
  }

  /** Frees as many slots as the tally shows. The tally is lowered too, so a repeat is harmless. */
  private async freeAll({ limit, key, slot }: Orphan): Promise<boolean> {
    const tally = { limit, key, cost: 0 };
    const balance = await this.exact.report({ ...tally, spentAt: 0, unrefilled: 0, keepFor: 0 });
    if (balance === undefined) return false;
    const { at, used, carry } = balance.usage;
    const free = async (count: number, chargedAt: number): Promise<boolean> => {
      const refunds = [slot, tally].map((charge) => ({ ...charge, cost: -count }));
      return count === 0 || (await this.exact.adjustTogether(refunds, chargedAt)) !== undefined;
    };
    return (await Promise.all([free(used, at), free(carry, at - SLOT_WINDOW)])).every(Boolean);
  }
}
