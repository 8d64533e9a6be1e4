// Decides `periodic` limits from this node's own copy of the usage. Once in each interval, called a
// round, it reports to Redis what it has admitted, and replaces its copy with the fleet's balance.

import { MILLISECOND, toMicroseconds } from '../../../core/clock.ts';
import type { Decision } from '../../../core/decision.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { AccountMap } from '../../account-map.ts';
import { MemoryStore } from '../../memory/memory-store.ts';
import { isLong, shortKey } from '../../short-key.ts';
import type { HeardCredit, SharedUsage, UsageReport } from '../operation.ts';
import type { SharedBackend, Timing } from './shared-backend.ts';
import { Unreported } from './unreported.ts';

// A key that only refuses is looked up this often, to learn of a refund that no notice tells of.
const REFRESH_MS = 1000;
const AT_ONCE_MS = 1;
// More at once would wait behind each other for longer than the timeout.
const MAX_UNANSWERED = 512;

export interface PeriodicOptions {
  /** For limits that have none of their own. */
  readonly intervalMs: number;
  readonly maxKeys: number | undefined;
}

interface Round {
  readonly dueAt: number;
  readonly tallies: Unreported[];
}

const shortened = ({ limit, key }: Account): Account => ({ limit, key: shortKey(key) });

export class Periodic {
  private readonly intervalMs: number;
  private readonly copy: MemoryStore;
  private readonly tallies = new AccountMap<Unreported>();
  /** Those of long keys again, by the short form that a notice has. */
  private readonly talliesByDigest = new AccountMap<Unreported>();
  /** By their delay in milliseconds. */
  private readonly rounds = new Map<number, Round>();
  /** Tallies whose round has come, oldest last, and those that came after them. */
  private due: Unreported[] = [];
  private dueNext: Unreported[] = [];
  private unanswered = 0;
  private onIdle: (() => void) | undefined = undefined;

  constructor(
    private readonly backend: SharedBackend,
    private readonly timing: Timing,
    { intervalMs, maxKeys }: PeriodicOptions,
  ) {
    this.intervalMs = intervalMs;
    this.copy = new MemoryStore(maxKeys, backend.events);
    this.copy.useClock(backend.expectedTime);
  }

  /** Whether a round is overdue, as it is when a caller's loop gives timers no turn. */
  isOverdue(account: Account): boolean {
    const round = this.rounds.get(this.intervalOf(account));
    return round !== undefined && this.timing.now() > round.dueAt + 50 * MILLISECOND;
  }

  decide(charges: readonly Charge[], spend: boolean, refusedElsewhere: boolean): Decision {
    for (const charge of charges) this.seed(charge);
    const decision = this.copy.decide(charges, spend, refusedElsewhere);
    const paid = spend && decision.allowed && !refusedElsewhere;
    const { outcomes, at } = decision;
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i] as Charge;
      const fits = outcomes[i]?.allowed;
      if (paid && fits && charge.cost > 0) this.record(charge, toMicroseconds(at));
      else if (!fits || !spend) this.schedule(this.tallyOf(charge), REFRESH_MS);
    }
    return decision;
  }

  adjust(charge: Charge, chargedAt: number | undefined): void {
    const now = this.backend.expectedTime();
    this.seed(charge);
    this.copy.adjust([charge], chargedAt);
    if (charge.cost > 0) this.record(charge, now);
    else this.schedule(this.tallyOf(charge), this.intervalOf(charge));
    // A refund must not reach Redis ahead of the charge that it is for.
    const refund = Math.max(0, -charge.cost);
    const reported = this.tallies.get(charge)?.cancel(refund, chargedAt ?? now) ?? refund;
    if (reported > 0)
      this.backend.adjust([{ ...charge, cost: -reported }], chargedAt).catch(() => {});
  }

  /** Reports a key now, because the backend is about to decide it and must know what was spent here. */
  handOver(account: Account): void {
    const tally = this.tallies.get(account);
    if (tally && tally.tokens > 0) this.send(tally);
  }

  reset(account: Account): void {
    this.copy.reset([account]);
    this.dropTally(account);
  }

  /** Another node has given tokens back to a key, so this node's copy of it is out of date. */
  credited(credit: HeardCredit): void {
    const tally = this.tallies.get(credit) ?? this.talliesByDigest.get(credit);
    // A reset also forgives what was spent here before it, and has not been reported yet.
    if (tally === undefined || (credit.kind === 'reset' && tally.spentAt < credit.at))
      this.reset(tally ?? credit);
    else this.schedule(tally, AT_ONCE_MS);
  }

  async close(): Promise<void> {
    await new Promise<void>((resolve) => {
      this.onIdle = resolve;
      for (const delayMs of this.rounds.keys()) this.endRound(delayMs);
      this.sendDue();
    });
    this.copy.close();
  }

  private intervalOf({ limit }: Account): number {
    const intervalMs = limit.syncIntervalMs ?? this.intervalMs;
    if (limit.algorithm.refills) return intervalMs;
    // Redis knows only this window and the last, so a report must not be older than that.
    return Math.min(intervalMs, Math.ceil(limit.period / MILLISECOND / 2));
  }

  /** With nothing left to report, start from the last seen usage, which includes any outage's. */
  private seed(account: Account): void {
    const usage = this.tallies.get(account) ? undefined : this.backend.lastSeen(account);
    if (usage) this.copy.put(account.key, usage);
  }

  private tallyOf(account: Account): Unreported {
    let tally = this.tallies.get(account);
    if (tally === undefined) {
      tally = new Unreported(account);
      this.tallies.set(tally, tally);
      if (isLong(tally.key)) this.talliesByDigest.set(shortened(tally), tally);
    }
    tally.limit = account.limit;
    return tally;
  }

  private dropTally(account: Account): void {
    this.tallies.delete(account);
    if (isLong(account.key)) this.talliesByDigest.delete(shortened(account));
  }

  private record(charge: Charge, now: number): void {
    const tally = this.tallyOf(charge);
    tally.add(charge.cost, now);
    this.schedule(tally, this.intervalOf(charge));
  }

  private schedule(tally: Unreported, delayMs: number): void {
    if (tally.roundMs > 0 && tally.roundMs <= delayMs) return;
    tally.roundMs = delayMs;
    let round = this.rounds.get(delayMs);
    if (round === undefined) {
      round = { dueAt: this.timing.now() + delayMs * MILLISECOND, tallies: [] };
      this.rounds.set(delayMs, round);
      this.timing.after(delayMs, () => this.endRound(delayMs), true);
    }
    round.tallies.push(tally);
  }

  private endRound(delayMs: number): void {
    for (const tally of this.rounds.get(delayMs)?.tallies ?? []) {
      if (tally.roundMs === delayMs) this.dueNext.push(tally);
    }
    this.rounds.delete(delayMs);
    this.sendDue();
  }

  private sendDue(): void {
    while (this.unanswered < MAX_UNANSWERED && this.due.length + this.dueNext.length > 0) {
      if (this.due.length === 0) [this.due, this.dueNext] = [this.dueNext.reverse(), []];
      const tally = this.due.pop() as Unreported;
      tally.roundMs = 0;
      const wasReset = this.tallies.get(tally) !== tally;
      if (!wasReset && !tally.reporting) this.send(tally);
    }
    if (this.unanswered === 0) this.onIdle?.();
  }

  /** Counts a key's debt for the metrics, but no more of it than these reports added. */
  private countOvershoot(reports: UsageReport[], { usage }: SharedUsage): void {
    const reported = reports.reduce((sum, { cost }) => sum + cost, 0);
    const debt = -usage.limit.algorithm.available(usage);
    this.backend.events.counted('overshot', usage.limit, Math.min(reported, debt));
  }

  private async send(tally: Unreported): Promise<void> {
    tally.reporting = true;
    this.unanswered++;
    const reports = tally.take(this.backend.expectedTime(), this.intervalOf(tally));
    const answers = reports.map((report) => this.backend.report(report).catch(() => undefined));
    const balance = await answers.at(-1);
    if (balance) this.countOvershoot(reports, balance);
    tally.reporting = false;
    this.unanswered--;
    if (this.tallies.get(tally) === tally) {
      if (balance) this.copy.put(tally.key, balance.usage);
      const { limit, key, tokens: cost } = tally;
      const stillCounts = cost > 0 && tally.isInWindowOf(this.backend.expectedTime());
      if (balance && stillCounts) this.copy.adjust([{ limit, key, cost }]);
      // The key's next round came due while this report was unanswered.
      if (tally.roundMs === 0 && cost > 0) this.dueNext.push(tally);
      else if (tally.roundMs === 0) this.dropTally(tally);
    }
    // Send more only after every 64 answers, so that the next reports fill their batches.
    if (this.unanswered % 64 === 0) queueMicrotask(() => this.sendDue());
  }
}
