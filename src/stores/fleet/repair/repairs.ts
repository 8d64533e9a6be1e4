// The one entry point to the code that makes Redis right again after a fault:
//
// - write-back.ts adds what this node spent while Redis was away.
// - recovery.ts puts back the usage of slow limits that a restart or failover has lost.
// - suspects.ts finds out whether a key that has shrunk was evicted, or reset on purpose.
// - notices.ts broadcasts the balances of slow limits, so that any node can put them back.
// - saved-balances.ts lets a server keep those balances on disk and in its database.
//
// FleetNode calls this only for a slow or periodic limit, or while `hasWork` is set.

import type { Meter } from '../../../algorithms/meter.ts';
import { type Decision, refundsOf } from '../../../core/decision.ts';
import type { Usage } from '../../../core/limit.ts';
import type { TimeSpan } from '../../../core/saved-balances.ts';
import type { Account, Charge } from '../../../core/store.ts';
import type { Loss, Notice, RepairListener } from '../backend.ts';
import type { FleetContext } from '../context.ts';
import { decides, type HeardCredit, type Operation, type Result, Verb } from '../operation.ts';
import type { Fallback } from '../outage/fallback.ts';
import { backgroundOperation, type RepairContext } from './background.ts';
import { type Credit, Notices } from './notices.ts';
import { Recovery } from './recovery.ts';
import { SavedBalances } from './saved-balances.ts';
import { Suspects } from './suspects.ts';
import { WriteBack } from './write-back.ts';

/** What repairs need in order to have a request decided again. */
export interface Decider {
  submit(operation: Operation): void;
  undo(refunds: readonly Charge[], decision: Decision): void;
}

export class Repairs implements RepairListener {
  /** Set while the ledger has entries or a key is suspect. The next operation after that clears it. */
  hasWork = false;
  /** Called when Redis comes back, or turns out to have lost data. */
  onRecovery: (lostData: boolean) => void = () => {};
  /** Called when another node has given tokens back to a key. */
  onCredit: (credit: HeardCredit) => void = () => {};
  readonly balances: SavedBalances;
  private readonly writeBack: WriteBack;
  private readonly recovery: Recovery;
  private readonly suspects: Suspects;
  private readonly notices: Notices;
  /** The credits in the reply that is being read. They are broadcast once its usage has been recorded. */
  private readonly credits: Credit[] = [];

  constructor(
    private readonly fleet: FleetContext,
    private readonly fallback: Fallback,
    private readonly decider: Decider,
  ) {
    const { backend, census, health, seen } = fleet;
    const context: RepairContext = { backend, census, health, seen, send: this.send.bind(this) };
    this.writeBack = new WriteBack(context, fallback.ledger, fallback.shares);
    this.recovery = new Recovery(context);
    this.balances = new SavedBalances(context, this.recovery);
    this.suspects = new Suspects(context, this.recovery);
    this.notices = new Notices(context, {
      balanceRose: (account) => fallback.shares.renew(account),
      credited: (credit) => {
        this.balances.credited(credit);
        this.onCredit(credit);
      },
    });
  }

  /**
   * Sends the repairs that Redis must get before this operation. Gives false if one of its keys is
   * suspect: the operation is then held here, and submitted again later.
   */
  prepare(operation: Operation): boolean {
    this.hasWork = this.suspects.size + this.fallback.ledger.size > 0;
    if (this.suspects.size > 0 && this.holdIfSuspect(operation)) return false;
    this.recovery.sendFor(operation.charges);
    this.writeBack.sendFor(operation.charges);
    return true;
  }

  /** Gives false if Redis answered from a suspect key. This then answers the operation's caller, or has it decided again. */
  trustsAnswer(operation: Operation, result: Result): boolean {
    if (operation.verb !== Verb.consume) this.noteCredit(operation);
    const isSuspect =
      this.suspects.size > 0 && operation.charges.some((charge) => this.suspects.has(charge));
    if (isSuspect) this.distrust(operation, result);
    return !isSuspect;
  }

  /** Records a batch's usage as last seen, except that of suspect keys, and broadcasts any news. */
  recordUsage(accounts: readonly Account[], usages: readonly Usage[]): void {
    if (this.suspects.size > 0) {
      const isTrusted = accounts.map((account) => !this.suspects.has(account));
      accounts = accounts.filter((_, i) => isTrusted[i]);
      usages = usages.filter((_, i) => isTrusted[i]);
    }
    this.fleet.seen.note(accounts, usages);
    this.balances.saw(accounts);
    this.notices.saw(accounts, usages);
    if (this.credits.length === 0) return;
    for (const credit of this.credits.splice(0)) {
      // While Redis is losing data, broadcast refunds too, or other nodes would take them for losses.
      this.notices.credited(credit, this.recovery.isRunning);
    }
  }

  ledgerChanged(): void {
    this.hasWork = true;
    this.writeBack.keepSending();
  }

  redisIsBack(): void {
    this.recovery.hurry();
    this.onRecovery(false);
  }

  found(account: Account, usage: Meter, writtenAt: number): void {
    this.suspects.check(account, usage, writtenAt);
    this.hasWork ||= this.suspects.size > 0;
  }

  /** A peek at each key is enough, since its answer leads to a notice if the key is running low. */
  async discovered(accounts: readonly Account[], isShared: boolean): Promise<void> {
    const peeks = accounts.map((account) => ({ ...account, cost: 0 }));
    if (!isShared) this.notices.keepQuietAbout(peeks);
    await Promise.all(peeks.map((peek) => this.send(Verb.peek, peek)));
  }

  heard(notice: Notice): void {
    this.notices.heard(notice);
  }

  noticesLost(): void {
    this.notices.forget();
  }

  heardGap(lanes: readonly number[], gap: TimeSpan | undefined): void {
    this.balances.heardGap(lanes, gap);
  }

  lostData(lanes: readonly number[], loss: Loss, at: number): void {
    if (loss === 'replaced') this.fleet.health.serverReplaced(lanes);
    if (loss === 'flushed') {
      // Someone meant to clear the usage, so only spent credits are put back.
      if (this.fleet.seen.forgetCounts()) this.recovery.lostData(lanes, 'replaced', at);
      this.fallback.shares.renewAll();
    } else {
      this.recovery.lostData(lanes, loss, at);
    }
    if (loss === 'evicting') return;
    this.notices.forget();
    this.fallback.dropRefunds();
    this.onRecovery(true);
  }

  /** The first step of closing: sends what the ledger holds, and starts no further repair. */
  flush(): void {
    this.recovery.close();
    this.writeBack.close();
  }

  close(): void {
    this.notices.close();
  }

  private send(verb: Verb, charge: Charge, chargedAt?: number): Promise<Result> {
    const { lanes } = this.fleet.backend;
    return new Promise((resolve) => {
      const operation = backgroundOperation(verb, charge, chargedAt, resolve);
      if (verb !== Verb.putBack) this.recovery.sendFor(operation.charges);
      if (charge.cost !== 0) this.fallback.track(operation, operation.charges);
      lanes.submit(operation, lanes.laneOf(charge));
    });
  }

  private noteCredit({ verb, charges, chargedAt }: Operation): void {
    const charge = charges[0] as Charge;
    if (!charge.limit.isSlow && charge.limit.sync !== 'periodic') return;
    const givesBack = verb === Verb.adjust && charge.cost < 0;
    if (verb === Verb.reset) this.credits.push({ charge, kind: 'reset' });
    else if (givesBack && chargedAt === undefined) this.credits.push({ charge, kind: 'top-up' });
    else if (givesBack || verb === Verb.lease) this.credits.push({ charge, kind: 'refund' });
  }

  private holdIfSuspect(operation: Operation): boolean {
    const checked = this.suspects.whenChecked(operation.charges);
    checked?.then((redisAnswered) =>
      redisAnswered ? this.decider.submit(operation) : this.fallback.skipped(operation),
    );
    return checked !== undefined;
  }

  /** A waiting request is refunded and decided again. Any other operation stands as it ran. */
  private distrust(operation: Operation, result: Result): void {
    const { verb, charges, chargedAt, settled, background } = operation;
    if (decides(verb) && !settled && !background) {
      const decision = result as Decision;
      if (verb === Verb.consume && decision.allowed) this.refund(charges, decision);
      this.holdIfSuspect(operation);
      return;
    }
    if (!decides(verb) && verb !== Verb.lease) this.suspects.charged(charges, chargedAt);
    if (settled) return;
    operation.settled = true;
    operation.resolve(typeof result === 'number' ? result : undefined);
  }

  private refund(charges: readonly Charge[], decision: Decision): void {
    const refunds = refundsOf(charges, decision);
    // The refund is delayed until we know whether Redis evicted the key, so count the charge until then.
    this.suspects.charged(refunds.map((refund) => ({ ...refund, cost: -refund.cost })));
    this.decider.undo(refunds, decision);
  }
}
