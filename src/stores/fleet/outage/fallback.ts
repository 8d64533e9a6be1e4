// Answers an operation when Redis does not, as `onFailure` says: from this node's share, or by allowing
// or denying. Redis may still run a late operation, so this also follows what becomes of each one, and
// notes in the ledger any difference between what the caller was told and what Redis has counted.

import { Meter } from '../../../algorithms/meter.ts';
import { toMicroseconds } from '../../../core/clock.ts';
import { type Decision, decide, type Outcome } from '../../../core/decision.ts';
import { hasSlots, isPrepaid } from '../../../core/limit.ts';
import type { Account, Charge } from '../../../core/store.ts';
import type { FleetContext } from '../context.ts';
import { decides, declines, type Operation, type Result, spends, Verb } from '../operation.ts';
import type { FailureMode } from '../options.ts';
import type { Ledger } from './ledger.ts';
import { Shares } from './shares.ts';

const DENIED_RETRY_MS = 1000;
// Outages that are closer together than this count as one, so flapping earns no extra shares.
const RENEW_SHARES_AFTER_MS = 60_000;

// HeldSlots reconciles concurrency slots, so the ledger skips them.
const belongsInLedger = ({ limit }: Charge): boolean => !hasSlots(limit);

export class Fallback {
  readonly shares: Shares;
  private renewal: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly fleet: FleetContext,
    readonly ledger: Ledger,
    private readonly mode: FailureMode,
  ) {
    this.shares = new Shares(fleet, this.ledger);
  }

  /** Answers an operation's caller, unless that has been done. Redis may yet run the operation. */
  answerLocally(operation: Operation): void {
    if (operation.settled) return;
    const decision = operation.background ? undefined : this.runLocally(operation);
    operation.settled = true;
    operation.resolve(decision);
  }

  /** Counts charges as in flight, until we know whether Redis ran their operation. */
  track(operation: Operation, charged: readonly Charge[]): void {
    operation.chargedHere = charged.filter(belongsInLedger);
    for (const charge of operation.chargedHere) this.ledger.entryOf(charge).inFlight += charge.cost;
  }

  /** Redis ran it after all. If it decided otherwise, it is corrected to what the caller was told. */
  ran(operation: Operation, result: Result): void {
    const here = new Set(this.stopTracking(operation));
    if (!spends(operation.verb)) return;
    const { allowed, outcomes, at } = result as Decision;
    const admitted = allowed && !declines(operation.verb);
    operation.charges.forEach((charge, i) => {
      const paidThere = charge.limit.countsRefused || (admitted && outcomes[i]?.allowed === true);
      const paidHere = here.has(charge);
      if (paidHere === paidThere || !belongsInLedger(charge)) return;
      if (paidHere) this.ledger.owe(charge);
      else if (this.modeFor(operation.charges) !== 'allow')
        this.ledger.owe({ ...charge, cost: -charge.cost }, toMicroseconds(at));
    });
  }

  /** Redis never ran it, so whatever was charged here must be written back. */
  skipped(operation: Operation): void {
    this.answerLocally(operation);
    const { verb, charges, chargedAt } = operation;
    for (const charge of this.stopTracking(operation)) this.ledger.owe(charge, chargedAt);
    if (verb === Verb.reset) this.ledger.entryOf(charges[0] as Charge).reset = true;
    if (verb === Verb.putBack) this.ledger.entryOf(charges[0] as Charge).inDoubt = true;
  }

  /** It may have run, so it is never sent again. Redis is later raised to the usage seen here instead. */
  lost(operation: Operation): void {
    this.answerLocally(operation);
    const { verb, charges } = operation;
    const spent = this.stopTracking(operation).filter(({ cost }) => cost > 0);
    this.fleet.seen.store.adjust(spent);
    for (const charge of verb === Verb.putBack ? charges : spent) {
      this.ledger.entryOf(charge).inDoubt = true;
    }
  }

  /** Adjusts this node's share: to refund a local decision, or to renew or free a local slot. */
  correct(charges: readonly Charge[], chargedAt: number | undefined): void {
    for (const charge of this.adjust(charges, chargedAt).filter(belongsInLedger)) {
      this.ledger.owe(charge, chargedAt);
    }
  }

  /** Drops all that this node knows of keys that are being reset. */
  forget(accounts: readonly Account[]): void {
    this.fleet.seen.store.reset(accounts);
    for (const account of accounts) {
      this.shares.renew(account);
      Object.assign(this.ledger.find(account) ?? {}, { owed: 0, inDoubt: false });
    }
  }

  /** After Redis has lost data, a pending refund would be taken off some other request's charge. */
  dropRefunds(): void {
    for (const entry of this.ledger.all()) entry.owed = Math.max(0, entry.owed);
  }

  redisIsBack(): void {
    this.shares.renewSlots();
    clearTimeout(this.renewal);
    this.renewal = setTimeout(() => {
      if (this.fleet.health.inOutage || this.ledger.size > 0) this.renewal?.refresh();
      else this.shares.renewAll();
    }, RENEW_SHARES_AFTER_MS).unref();
  }

  /** How many keys have spent a slow limit here that Redis may not have heard of. */
  get unreported(): number {
    return [...this.ledger.all()].filter(
      ({ limit, owed, inDoubt }) => (owed > 0 || inDoubt) && limit.isSlow,
    ).length;
  }

  close(): void {
    clearTimeout(this.renewal);
    this.shares.renewAll();
  }

  /** Ends `track`, and gives the charges that were in flight. */
  stopTracking(operation: Operation): readonly Charge[] {
    const charged = operation.chargedHere ?? [];
    operation.chargedHere = undefined;
    for (const charge of charged) {
      const entry = this.ledger.find(charge);
      if (entry) entry.inFlight -= charge.cost;
    }
    return charged;
  }

  private runLocally(operation: Operation): Decision | undefined {
    const { verb, charges, chargedAt } = operation;
    let decision: Decision | undefined;
    let charged: Charge[] = [];
    if (decides(verb)) decision = this.decide(operation, charged);
    else if (verb === Verb.adjust || verb === Verb.report)
      charged = this.adjust(charges.filter(belongsInLedger), chargedAt);
    this.track(operation, charged);
    return decision;
  }

  /** Credits are money, so even `allow` keeps them to this node's share. */
  private modeFor(charges: readonly Charge[]): FailureMode {
    return this.mode === 'allow' && charges.some(({ limit }) => isPrepaid(limit))
      ? 'local'
      : this.mode;
  }

  private decide({ verb, charges }: Operation, paid: Charge[]): Decision {
    if (this.modeFor(charges) === 'local')
      return this.shares.decide(charges, spends(verb), declines(verb), paid);
    const now = this.fleet.backend.expectedTime();
    const outcomes = charges.map((charge) => this.withoutUsage(charge, now));
    return decide(outcomes, now, true);
  }

  /** Gives the charges that it applied. That is none under `allow` and `deny`, which keep no usage. */
  private adjust(charges: readonly Charge[], chargedAt: number | undefined): Charge[] {
    if (this.modeFor(charges) !== 'local') return [];
    for (const charge of charges) this.shares.adjust(charge, chargedAt);
    return [...charges];
  }

  /** The outcome under `allow` or `deny`. Even `allow` refuses a cost that can never fit. */
  private withoutUsage({ limit, cost }: Charge, now: number): Outcome {
    const meter = new Meter(limit);
    meter.at = now;
    const outcome = meter.decline(cost);
    if (this.mode === 'allow' || !outcome.allowed) return outcome;
    return {
      ...outcome,
      allowed: false,
      remaining: 0,
      retryAfterMs: DENIED_RETRY_MS,
      unavailable: true,
    };
  }
}
