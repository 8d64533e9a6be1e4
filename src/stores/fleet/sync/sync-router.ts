// Sends each charge to where its limit's `sync` mode is decided: `exact` to Redis, `leased` to tokens
// that this node has paid for in advance, and `periodic` to this node's own copy of the usage. A
// request that mixes modes is decided in parts, all or nothing.

import { toMicroseconds } from '../../../core/clock.ts';
import type { Decision } from '../../../core/decision.ts';
import type { Account, Charge } from '../../../core/store.ts';
import { allOrNothing, join, type Part } from '../decide/all-or-nothing.ts';
import type { HeardCredit } from '../operation.ts';
import type { Lease } from './lease.ts';
import { Leases } from './leases.ts';
import { Periodic, type PeriodicOptions } from './periodic.ts';
import type { SharedBackend, Timing } from './shared-backend.ts';

/** A part that knows its figures without asking Redis. */
interface KnownPart extends Part {
  decline(): Decision;
}

const isExact = ({ limit }: Account): boolean => limit.sync === 'exact';

export class SyncRouter {
  private readonly leases: Leases;
  private readonly periodic: Periodic;
  /** Requests that are being decided in parts, which `close` waits for. */
  private readonly inParts = new Set<Promise<Decision>>();

  constructor(
    private readonly backend: SharedBackend,
    private readonly timing: Timing,
    options: PeriodicOptions,
  ) {
    this.leases = new Leases(backend, timing);
    this.periodic = new Periodic(backend, timing, options);
  }

  consume(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    if (charges.every(isExact)) return this.backend.consume(charges, deadline);
    const first = charges[0] as Charge;
    if (charges.length === 1 && first.limit.sync === 'leased') {
      const now = this.timing.now();
      return (
        this.leases.choose(first, now)?.consume(first, now, deadline) ??
        this.backend.consume(charges, deadline)
      );
    }
    if (!charges.every(this.usesLocalCopy)) return this.consumeInParts(charges, deadline);
    const decision = this.periodic.decide(charges, true, false);
    if (!this.periodic.isOverdue(first)) return Promise.resolve(decision);
    // A caller that loops on resolved promises gives timers no turn, so yield to let the report run.
    return new Promise((resolve) => setImmediate(resolve, decision));
  }

  peek(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    if (charges.every(isExact)) return this.backend.peek(charges, deadline);
    const stages = this.partsOf(charges, false, deadline).map((part) => [
      { ...part, undo: (): void => {} },
    ]);
    return allOrNothing(charges, stages);
  }

  async adjust(charges: readonly Charge[], chargedAt?: number): Promise<void> {
    const [backend, copied] = this.groupByMode(charges, () => undefined);
    for (const charge of copied) this.periodic.adjust(charge, chargedAt);
    await this.backend.adjust(this.refundToLeases(backend, chargedAt), chargedAt);
  }

  reset(accounts: readonly Account[]): Promise<void> {
    for (const account of accounts) {
      this.periodic.reset(account);
      this.leases.find(account)?.stop();
    }
    return this.backend.reset(accounts);
  }

  /** The other modes ask Redis again within a second by themselves. */
  creditedElsewhere(credit: HeardCredit): void {
    this.periodic.credited(credit);
  }

  /** Hands back the leases, and reports what was spent. */
  async close(): Promise<void> {
    await Promise.allSettled(this.inParts);
    await Promise.all([this.leases.close(), this.periodic.close()]);
  }

  private readonly usesLocalCopy = (charge: Charge): boolean =>
    charge.limit.sync === 'periodic' && this.backend.isAvailable(charge);

  /** Puts refunds back into this node's leases where it can, and gives what is left for Redis. */
  private refundToLeases(charges: readonly Charge[], chargedAt: number | undefined): Charge[] {
    return charges.flatMap((charge) => {
      const lease = charge.cost < 0 ? this.leases.find(charge) : undefined;
      const cost = lease ? -lease.takeBack(-charge.cost, chargedAt) : charge.cost;
      return lease && cost === 0 ? [] : [{ ...charge, cost }];
    });
  }

  private groupByMode(
    charges: readonly Charge[],
    leaseOf: (charge: Charge) => Lease | undefined,
  ): [backend: Charge[], copied: Charge[], leased: [Charge, Lease][]] {
    const [backend, copied, leased]: [Charge[], Charge[], [Charge, Lease][]] = [[], [], []];
    for (const charge of charges) {
      const lease = charge.limit.sync === 'leased' ? leaseOf(charge) : undefined;
      if (lease) leased.push([charge, lease]);
      else if (this.usesLocalCopy(charge)) copied.push(charge);
      else backend.push(charge);
      if (charge.limit.sync === 'periodic' && backend.at(-1) === charge)
        this.periodic.handOver(charge);
    }
    return [backend, copied, leased];
  }

  private async consumeInParts(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    const parts = this.partsOf(charges, true, deadline);
    // A flood that a local limit refuses costs Redis nothing.
    const refusesLocally = (part: KnownPart): boolean =>
      part.charges.every((charge) => this.isLocal(charge)) && !part.decline().allowed;
    if (parts.length > 1 && parts.some(refusesLocally)) {
      const figures = parts.map((part) => part.decline());
      const refusal = join(charges, parts, figures);
      if (!refusal.allowed) return refusal;
    }
    const stages = parts.map((part) => [part]);
    const deciding = allOrNothing(charges, stages);
    this.inParts.add(deciding);
    return deciding.finally(() => this.inParts.delete(deciding));
  }

  private isLocal(charge: Charge): boolean {
    return (
      this.usesLocalCopy(charge) ||
      this.leases.find(charge)?.refuses(charge.cost, this.timing.now()) === true
    );
  }

  /** Redis goes first, so that local tokens are spent at the moment of admission and seldom refunded. */
  private partsOf(charges: readonly Charge[], spend: boolean, deadline?: number): KnownPart[] {
    const now = this.timing.now();
    const [backend, copied, leased] = this.groupByMode(charges, (charge) => {
      if (spend) return this.leases.choose(charge, now);
      const lease = this.leases.find(charge);
      return lease?.holds(charge.cost, now) ? lease : undefined;
    });
    return [
      ...(backend.length > 0 ? [this.redisPart(backend, spend, deadline)] : []),
      ...leased.map(([charge, lease]) => this.leasedPart(charge, lease, spend, deadline)),
      ...(copied.length > 0 ? [this.periodicPart(copied, spend)] : []),
    ];
  }

  private redisPart(charges: Charge[], spend: boolean, deadline?: number): KnownPart {
    return {
      charges,
      decide: () => this.backend[spend ? 'consume' : 'peek'](charges, deadline),
      decline: () => this.backend.estimate(charges),
      undo: (refunds, decision) => this.backend.undo(refunds, decision),
    };
  }

  private leasedPart(charge: Charge, lease: Lease, spend: boolean, deadline?: number): KnownPart {
    return {
      charges: [charge],
      decide: () =>
        spend
          ? this.leases.current(lease).consume(charge, this.timing.now(), deadline)
          : lease.peek(charge.cost),
      decline: () => lease.decline(charge.cost, this.timing.now()),
      undo: (refunds, decision) => {
        const rest = decision.degraded
          ? refunds
          : this.refundToLeases(refunds, toMicroseconds(decision.at));
        this.backend.undo(rest, decision);
      },
    };
  }

  private periodicPart(charges: Charge[], spend: boolean): KnownPart {
    return {
      charges,
      decide: () => this.periodic.decide(charges, spend, false),
      decline: () => this.periodic.decide(charges, spend, true),
      undo: (refunds, { at }) => {
        for (const refund of refunds) this.periodic.adjust(refund, toMicroseconds(at));
      },
    };
  }
}
