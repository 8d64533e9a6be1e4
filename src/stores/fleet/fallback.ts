import { Meter } from '../../algorithms/meter.ts';
import { toMicroseconds } from '../../core/clock.ts';
import { type Decision, decide, type Outcome } from '../../core/decision.ts';
import { hasSlots } from '../../core/limit.ts';
import type { Account, Charge } from '../../core/store.ts';
import { isSlow } from './backend.ts';
import type { FleetContext } from './context.ts';
import { Ledger } from './ledger.ts';
import { decides, declines, type Operation, type Result, spends, Verb } from './operation.ts';
import type { FailureMode } from './options.ts';
import { Shares } from './shares.ts';
import { WriteBack } from './write-back.ts';

const DENIED_RETRY_MS = 1000;
// Outages that are closer together than this count as one, and so give one share.
const RENEW_SHARES_AFTER_MS = 60_000;

// Slots are squared with Redis by their holder.
const isBooked = ({ limit }: Charge): boolean => !hasSlots(limit);

/** Does here what Redis could not do in time, and squares that with Redis afterwards. */
export class Fallback {
  readonly shares: Shares;
  readonly writeBack: WriteBack;
  private readonly ledger: Ledger;
  private renewal: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly fleet: FleetContext,
    private readonly mode: FailureMode,
  ) {
    this.ledger = new Ledger(fleet.seen);
    this.shares = new Shares(fleet, this.ledger);
    this.writeBack = new WriteBack(fleet, this.ledger, this.shares);
  }

  /** Answers an operation's caller. Redis may yet run it. */
  standIn(operation: Operation): void {
    const { verb, charges, chargedAt } = operation;
    let decision: Decision | undefined;
    let charged: Charge[] = [];
    if (decides(verb)) decision = this.decide(operation, charged);
    else if (verb === Verb.adjust || verb === Verb.report)
      charged = this.adjust(charges.filter(isBooked), chargedAt);
    this.expect(operation, charged);
    operation.settled = true;
    operation.resolve(decision);
  }

  /** Counts charges as this node's until the fate of their operation is known. */
  expect(operation: Operation, charged: readonly Charge[]): void {
    operation.chargedHere = charged.filter(isBooked);
    for (const charge of operation.chargedHere) this.ledger.entryOf(charge).inFlight += charge.cost;
    this.writeBack.keepSending();
  }

  /** Redis ran it after all. For a request, what the caller was told is what counts. */
  ran(operation: Operation, result: Result): void {
    const here = this.strikeOff(operation);
    if (!spends(operation.verb)) return;
    const { allowed, outcomes, at } = result as Decision;
    const admitted = allowed && !declines(operation.verb);
    operation.charges.forEach((charge, i) => {
      const paidThere = charge.limit.countsRefused || (admitted && outcomes[i]?.allowed === true);
      const paidHere = here.includes(charge);
      if (paidHere === paidThere || !isBooked(charge)) return;
      if (paidHere) this.ledger.owe(charge);
      else if (this.mode !== 'allow')
        this.ledger.owe({ ...charge, cost: -charge.cost }, toMicroseconds(at));
    });
    this.writeBack.keepSending();
  }

  skipped(operation: Operation): void {
    const { verb, charges, chargedAt } = operation;
    for (const charge of this.strikeOff(operation)) this.ledger.owe(charge, chargedAt);
    if (verb === Verb.reset) this.ledger.entryOf(charges[0] as Charge).reset = true;
    if (verb === Verb.putBack) this.ledger.entryOf(charges[0] as Charge).inDoubt = true;
    this.writeBack.keepSending();
  }

  /** It may have run, so it is never sent again. Redis is only held to what this node has seen. */
  lost(operation: Operation): void {
    const { verb, charges } = operation;
    const spent = this.strikeOff(operation).filter(({ cost }) => cost > 0);
    this.fleet.seen.store.adjust(spent);
    for (const charge of verb === Verb.putBack ? charges : spent) {
      this.ledger.entryOf(charge).inDoubt = true;
    }
    this.writeBack.keepSending();
  }

  /** Takes back what a decision made here had charged, or keeps a slot from lapsing here. */
  correct(charges: readonly Charge[], chargedAt: number | undefined): void {
    for (const charge of this.adjust(charges, chargedAt).filter(isBooked)) {
      this.ledger.owe(charge, chargedAt);
    }
    this.writeBack.keepSending();
  }

  /** Drops all that this node knows of keys that are being reset. */
  forget(accounts: readonly Account[]): void {
    this.fleet.seen.store.reset(accounts);
    for (const account of accounts) {
      this.shares.renew(account);
      Object.assign(this.ledger.find(account) ?? {}, { owed: 0, inDoubt: false });
    }
  }

  /** A server that has lost a charge would take its refund from someone else's. */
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
      ({ limit, owed, inDoubt }) => (owed > 0 || inDoubt) && isSlow(limit),
    ).length;
  }

  close(): void {
    clearTimeout(this.renewal);
    this.writeBack.close();
    this.shares.renewAll();
  }

  /** Gives what this node had charged in place of an operation whose fate is now known. */
  strikeOff(operation: Operation): readonly Charge[] {
    const charged = operation.chargedHere ?? [];
    operation.chargedHere = undefined;
    for (const charge of charged) {
      const entry = this.ledger.find(charge);
      if (entry) entry.inFlight -= charge.cost;
    }
    return charged;
  }

  private decide({ verb, charges }: Operation, paid: Charge[]): Decision {
    if (this.mode === 'local')
      return this.shares.decide(charges, spends(verb), declines(verb), paid);
    const now = this.fleet.backend.expectedTime();
    const outcomes = charges.map((charge) => this.withoutUsage(charge, now));
    return decide(outcomes, now, true);
  }

  /** Gives those that it has taken on: `allow` and `deny` keep no usage. */
  private adjust(charges: readonly Charge[], chargedAt: number | undefined): Charge[] {
    if (this.mode !== 'local') return [];
    for (const charge of charges) this.shares.adjust(charge, chargedAt);
    return [...charges];
  }

  /** A cost that can never fit needs no store to refuse it. */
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
