// This process as one node of a fleet. It sends operations to Redis and hears how each one ends.
// An answer goes straight to its caller. An operation with no answer goes to outage/fallback.ts.
// Repairs are consulted only for a slow or periodic limit, or while they have work left from a fault.

import type { Decision } from '../../../core/decision.ts';
import type { Usage } from '../../../core/limit.ts';
import type { Account } from '../../../core/store.ts';
import { StoreEvents } from '../../../core/store-events.ts';
import { readChoice } from '../../../core/values.ts';
import type { Backend, BackendListener } from '../backend.ts';
import { Census } from '../census.ts';
import type { FleetContext } from '../context.ts';
import { decides, type Operation, type Result, Verb } from '../operation.ts';
import { FAILURE_MODES, type FleetOptions, type LimitConflict } from '../options.ts';
import { Fallback } from '../outage/fallback.ts';
import { Health } from '../outage/health.ts';
import { Ledger } from '../outage/ledger.ts';
import { type Decider, Repairs } from '../repair/repairs.ts';
import { LastSeen } from './last-seen.ts';
import { Refusals } from './refusals.ts';

interface SplittingDecider extends Decider {
  /** Decides each of an operation's charges in a step of its own. */
  split(operation: Operation): void;
}

const hasNotices = ({ limit }: Account): boolean => limit.isSlow || limit.sync === 'periodic';

function warnOfConflict({ limit, ours, theirs }: LimitConflict): void {
  console.warn(
    `weirgate: the limit "${limit}" is ${ours} here and ${theirs} on another node, so neither holds: give each its own name or prefix`,
  );
}

export class FleetNode implements BackendListener, FleetContext {
  readonly events = new StoreEvents();
  readonly backend: Backend;
  readonly census: Census;
  readonly health: Health;
  readonly seen: LastSeen;
  readonly refusals: Refusals;
  readonly fallback: Fallback;
  readonly repairs: Repairs;
  private readonly onConflict: (conflict: LimitConflict) => void;

  constructor(
    options: FleetOptions,
    connect: (listener: BackendListener) => Backend,
    private readonly decider: SplittingDecider,
  ) {
    const { onFailure = 'local', maxKeys, onStatus, onConflict = warnOfConflict } = options;
    this.onConflict = onConflict;
    this.backend = connect(this);
    const { expectedTime } = this.backend;
    this.census = new Census(this.backend, options);
    this.health = new Health(this.backend, this.census, onStatus);
    this.seen = new LastSeen(expectedTime, maxKeys && Number(maxKeys), this.events);
    this.refusals = new Refusals(expectedTime);
    const ledger = new Ledger(this.seen, () => this.repairs.ledgerChanged());
    this.fallback = new Fallback(this, ledger, readChoice(onFailure, FAILURE_MODES));
    this.repairs = new Repairs(this, this.fallback, decider);
  }

  submit(operation: Operation, lane: number): void {
    if (this.needsRepairs(operation.charges) && !this.repairs.prepare(operation)) return;
    this.backend.lanes.submit(operation, lane);
  }

  answered(operation: Operation, result: Result): void {
    const { verb, charges } = operation;
    if (operation.chargedHere) this.fallback.ran(operation, result);
    if (this.needsRepairs(charges) && !this.repairs.trustsAnswer(operation, result)) return;
    if (operation.settled) return;
    const isRefusal = verb === Verb.consume && !(result as Decision).allowed;
    if (isRefusal) this.refusals.note(charges, result as Decision);
    else if (!this.refusals.isEmpty) this.refusals.forgetLogs(charges);
    operation.settled = true;
    operation.resolve(result);
  }

  sawUsage(accounts: readonly Account[], usages: readonly Usage[]): void {
    if (this.needsRepairs(accounts)) this.repairs.recordUsage(accounts, usages);
    else this.seen.note(accounts, usages);
  }

  idle(): void {
    this.seen.catchUp();
  }

  overdue(operation: Operation): void {
    this.fallback.answerLocally(operation);
  }

  skipped(operation: Operation): void {
    this.fallback.skipped(operation);
  }

  lost(operation: Operation): void {
    this.fallback.lost(operation);
  }

  failed(operation: Operation, error: Error): void {
    this.fallback.stopTracking(operation);
    operation.settled = true;
    operation.reject(error);
  }

  mustSplit(operation: Operation): void {
    if (operation.charges.length > 1 && decides(operation.verb)) this.decider.split(operation);
    else this.skipped(operation);
  }

  statusChanged(): void {
    const cameBack = this.health.update();
    if (!cameBack) return;
    this.fallback.redisIsBack();
    this.repairs.redisIsBack();
  }

  countedNodes(): void {
    this.census.recount();
  }

  conflicted(conflict: LimitConflict): void {
    // A listener that throws must not interrupt the store.
    queueMicrotask(() => this.onConflict(conflict));
  }

  async close(): Promise<void> {
    await this.backend.startup.started;
    this.repairs.flush();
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
    this.repairs.close();
    this.seen.store.close();
  }

  private needsRepairs(accounts: readonly Account[]): boolean {
    return this.repairs.hasWork || accounts.some(hasNotices);
  }
}
