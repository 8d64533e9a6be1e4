import type { Meter } from '../../algorithms/meter.ts';
import { type Decision, refundsOf } from '../../core/decision.ts';
import type { Usage } from '../../core/limit.ts';
import type { Account, Charge } from '../../core/store.ts';
import { StoreEvents } from '../../core/store-events.ts';
import { readChoice } from '../../core/values.ts';
import { type Backend, type BackendListener, isSlow, type Loss, type Notice } from './backend.ts';
import { Census } from './census.ts';
import type { FleetContext } from './context.ts';
import { Fallback } from './fallback.ts';
import { Health } from './health.ts';
import { LastSeen } from './last-seen.ts';
import { Notices } from './notices.ts';
import { decides, NO_DEADLINE, type Operation, type Result, Verb } from './operation.ts';
import { FAILURE_MODES, type FleetOptions } from './options.ts';
import { Recovery } from './recovery.ts';
import { Refusals } from './refusals.ts';
import { Suspects } from './suspects.ts';

/** Where an operation goes that must be decided afresh. */
interface Router {
  submit(operation: Operation): void;
  split(operation: Operation): void;
  undo(refunds: readonly Charge[], decision: Decision): void;
}

/** This node as a member of its fleet: passes what the backend reports to the part that it concerns. */
export class Member implements BackendListener, FleetContext {
  readonly events = new StoreEvents();
  readonly backend: Backend;
  readonly census: Census;
  readonly health: Health;
  readonly seen: LastSeen;
  readonly fallback: Fallback;
  readonly refusals: Refusals | undefined;
  /** Told when Redis comes back, or turns out to have lost data. */
  onRecovery: (lostData: boolean) => void = () => {};
  private readonly notices: Notices;
  private readonly recovery = new Recovery(this);
  private readonly suspects = new Suspects(this, this.recovery);
  /** Keys that the reply being read gave tokens back to, and whether someone asked for that. */
  private readonly credits: [account: Account, isDeliberate: boolean][] = [];

  constructor(
    options: FleetOptions,
    connect: (listener: BackendListener) => Backend,
    private readonly router: Router,
  ) {
    const { onFailure = 'local', remembersRefusals = true, maxKeys, onStatus } = options;
    this.backend = connect(this);
    const { expectedTime } = this.backend;
    this.census = new Census(this.backend, options);
    this.health = new Health(this.backend, this.census, onStatus);
    this.seen = new LastSeen(expectedTime, maxKeys && Number(maxKeys), this.events);
    this.refusals = remembersRefusals ? new Refusals(expectedTime) : undefined;
    this.fallback = new Fallback(this, readChoice(onFailure, FAILURE_MODES));
    this.notices = new Notices(this, (account) => this.fallback.shares.renew(account));
  }

  /** Sends an operation, behind whatever Redis must first be told of its keys. */
  submit(operation: Operation, lane: number): void {
    const { charges } = operation;
    if (this.suspects.size > 0 && this.awaitsVerdict(operation)) return;
    this.recovery.sendFor(charges);
    this.fallback.writeBack.sendFor(charges);
    this.backend.submit(operation, lane);
  }

  readonly send = (verb: Verb, charge: Charge, chargedAt?: number): Promise<Result> =>
    new Promise((resolve) => {
      const operation: Operation = {
        verb,
        charges: [charge],
        chargedAt,
        deadline: NO_DEADLINE,
        background: true,
        settled: false,
        chargedHere: undefined,
        resolve,
        // Requests on an unreadable key report it.
        reject: () => resolve(undefined),
      };
      if (verb !== Verb.putBack) this.recovery.sendFor(operation.charges);
      if (charge.cost !== 0) this.fallback.expect(operation, operation.charges);
      this.backend.submit(operation, this.backend.laneOf(charge));
    });

  answered(operation: Operation, result: Result): void {
    const { verb, charges } = operation;
    if (operation.chargedHere) this.fallback.ran(operation, result);
    if (verb !== Verb.consume) this.noteCredit(operation);
    if (this.suspects.size > 0 && charges.some((charge) => this.suspects.has(charge))) {
      this.answeredInDoubt(operation, result);
    } else if (!operation.settled) {
      this.refusals?.update(operation, result);
      this.settle(operation, result);
    }
  }

  overdue(operation: Operation): void {
    if (operation.settled) return;
    if (operation.background) this.settle(operation, undefined);
    else this.fallback.standIn(operation);
  }

  skipped(operation: Operation): void {
    this.overdue(operation);
    this.fallback.skipped(operation);
  }

  lost(operation: Operation): void {
    this.overdue(operation);
    this.fallback.lost(operation);
  }

  failed(operation: Operation, error: Error): void {
    this.fallback.strikeOff(operation);
    operation.settled = true;
    operation.reject(error);
  }

  mustSplit(operation: Operation): void {
    if (operation.charges.length > 1 && decides(operation.verb)) this.router.split(operation);
    else this.skipped(operation);
  }

  found(account: Account, usage: Meter, writtenAt: number): void {
    this.suspects.found(account, usage, writtenAt);
  }

  sawUsage(accounts: readonly Account[], usages: readonly Usage[]): void {
    if (this.suspects.size > 0) {
      const isTrusted = (_: unknown, i: number): boolean =>
        !this.suspects.has(accounts[i] as Account);
      [accounts, usages] = [accounts.filter(isTrusted), usages.filter(isTrusted)];
    }
    this.seen.note(accounts, usages);
    this.notices.saw(accounts, usages);
    if (this.credits.length === 0) return;
    for (const [account, isDeliberate] of this.credits.splice(0)) {
      // While Redis is losing data, other nodes would take a refund for a loss.
      this.notices.credited(account, isDeliberate || this.recovery.isRunning);
    }
  }

  async discovered(accounts: readonly Account[]): Promise<void> {
    await Promise.all(accounts.map((account) => this.send(Verb.peek, { ...account, cost: 0 })));
  }

  idle(): void {
    this.seen.catchUp();
  }

  heard(notice: Notice): void {
    this.notices.heard(notice);
  }

  noticesLost(): void {
    this.notices.forget();
  }

  lostData(lanes: readonly number[], loss: Loss, at: number): void {
    if (loss === 'replaced') this.health.serverReplaced(lanes);
    if (loss === 'flushed') {
      this.seen.forgetAll();
      this.fallback.shares.renewAll();
    } else {
      this.recovery.lostData(lanes, loss, at);
    }
    if (loss === 'evicting') return;
    this.notices.forget();
    this.fallback.dropRefunds();
    this.onRecovery(true);
  }

  changed(): void {
    if (!this.health.update()) return;
    this.fallback.redisIsBack();
    this.recovery.hurry();
    this.onRecovery(false);
  }

  countedNodes(): void {
    this.census.recount();
  }

  async close(): Promise<void> {
    await this.backend.started;
    this.recovery.close();
    this.fallback.close();
    await this.backend.close();
    const { unreported } = this.fallback;
    if (unreported > 0) {
      this.health.report({
        degraded: true,
        cause: `this node has stopped, and what ${unreported} keys spent of slow limits without Redis is lost`,
      });
    }
    this.health.close();
    this.notices.close();
    this.seen.store.close();
  }

  private settle(operation: Operation, result: Result): void {
    operation.settled = true;
    operation.resolve(result);
  }

  private noteCredit({ verb, charges, chargedAt }: Operation): void {
    const charge = charges[0] as Charge;
    if (!isSlow(charge.limit)) return;
    const isRefund = verb === Verb.adjust && charge.cost < 0;
    if (verb === Verb.reset || (isRefund && chargedAt === undefined))
      this.credits.push([charge, true]);
    else if (isRefund || verb === Verb.lease) this.credits.push([charge, false]);
  }

  private awaitsVerdict(operation: Operation): boolean {
    const verdict = this.suspects.verdictOn(operation.charges);
    verdict?.then((asked) => (asked ? this.router.submit(operation) : this.skipped(operation)));
    return verdict !== undefined;
  }

  /** Redis answered from a key that it may have lost. A request is taken back, and asked again. */
  private answeredInDoubt(operation: Operation, result: Result): void {
    const { verb, charges, chargedAt, settled, background } = operation;
    if (decides(verb) && !settled && !background) {
      const decision = result as Decision;
      if (verb === Verb.consume && decision.allowed) this.takeBack(charges, decision);
      this.awaitsVerdict(operation);
      return;
    }
    if (!decides(verb) && verb !== Verb.lease) this.suspects.charged(charges, chargedAt);
    if (!settled) this.settle(operation, typeof result === 'number' ? result : undefined);
  }

  private takeBack(charges: readonly Charge[], decision: Decision): void {
    const refunds = refundsOf(charges, decision);
    // A suspect's refund waits for the verdict, so until then its charge stands.
    this.suspects.charged(refunds.map((refund) => ({ ...refund, cost: -refund.cost })));
    this.router.undo(refunds, decision);
  }
}
