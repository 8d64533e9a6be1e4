import { toMicroseconds } from '../../core/clock.ts';
import type { Decision } from '../../core/decision.ts';
import type { Account, Charge, Store } from '../../core/store.ts';
import { join, refundsOf } from '../parts.ts';
import type { Central, Timing } from './central.ts';
import type { Lease } from './lease.ts';
import { Leases } from './leases.ts';
import { Periodic, type PeriodicOptions } from './periodic.ts';

/** Those of a request's charges that are decided in one place. */
interface Part {
  readonly charges: readonly Charge[];
  consume(deadline: number | undefined): Decision | Promise<Decision>;
  /** Its figures when the request is not admitted. They refuse if it knows, unasked, that it would. */
  decline(): Decision;
  undo(refunds: Charge[], decision: Decision): void;
}

const isExact = ({ limit }: Account): boolean => limit.sync === 'exact';

/** Takes each charge to where its `sync` says it is decided, and keeps a request all or nothing. */
export class SyncStore implements Omit<Store<true>, 'hold'> {
  readonly shared = true;
  private readonly central: Central;
  private readonly timing: Timing;
  private readonly leases: Leases;
  private readonly periodic: Periodic;
  /** How many requests are between their parts. */
  private inParts = 0;
  private onSettled: (() => void) | undefined = undefined;
  private closing: Promise<void> | undefined = undefined;

  constructor(central: Central, timing: Timing, options: PeriodicOptions) {
    this.central = central;
    this.timing = timing;
    this.leases = new Leases(central, timing);
    this.periodic = new Periodic(central, timing, options);
  }

  consume(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    if (charges.every(isExact)) return this.central.consume(charges, deadline);
    const first = charges[0] as Charge;
    if (charges.length === 1 && first.limit.sync === 'leased') {
      const now = this.timing.now();
      return (
        this.leases.choose(first, now)?.consume(first, now, deadline) ??
        this.central.consume(charges, deadline)
      );
    }
    if (!charges.every(this.isOnCopy)) return this.consumeInParts(charges, deadline);
    const decision = this.periodic.decide(charges, true, false);
    if (!this.periodic.isStarved(first)) return Promise.resolve(decision);
    return new Promise((resolve) => setImmediate(resolve, decision));
  }

  async peek(charges: readonly Charge[], deadline?: number): Promise<Decision> {
    const now = this.timing.now();
    const leaseOf = (charge: Charge): Lease | undefined => {
      const lease = charge.limit.sync === 'leased' ? this.leases.find(charge) : undefined;
      return lease?.holds(charge.cost, now) ? lease : undefined;
    };
    const [central, copied, leased] = this.sort(charges, leaseOf);
    const remote = central.length > 0 ? [await this.central.peek(central, deadline)] : [];
    const local = (refused: boolean): Decision[] => [
      ...(copied.length > 0 ? [this.periodic.decide(copied, false, refused)] : []),
      ...leased.map(([{ cost }, lease]) => (refused ? lease.decline(cost, now) : lease.peek(cost))),
    ];
    const parts = [central, copied, leased.map(([charge]) => charge)];
    const decision = join(charges, parts, [...remote, ...local(false)]);
    if (decision.allowed || central.length === charges.length) return decision;
    const declined = remote.map((part) => (part.allowed ? this.central.estimate(central) : part));
    return join(charges, parts, [...declined, ...local(true)]);
  }

  async adjust(charges: readonly Charge[], chargedAt?: number): Promise<void> {
    const [central, copied] = this.sort(charges, () => undefined);
    for (const charge of copied) this.periodic.adjust(charge, chargedAt);
    await this.central.adjust(this.pastLeases(central, chargedAt), chargedAt);
  }

  reset(accounts: readonly Account[]): Promise<void> {
    for (const account of accounts) {
      this.periodic.reset(account);
      this.leases.find(account)?.stop();
    }
    return this.central.reset(accounts);
  }

  close(): Promise<void> {
    this.closing ??= this.finish();
    return this.closing;
  }

  private async finish(): Promise<void> {
    if (this.inParts > 0) {
      await new Promise<void>((resolve) => {
        this.onSettled = resolve;
      });
    }
    await Promise.all([this.leases.close(), this.periodic.close()]);
    await this.central.close();
  }

  private readonly isOnCopy = (charge: Charge): boolean =>
    charge.limit.sync === 'periodic' && this.central.isAvailable(charge);

  /** What is left of some adjustments once this node's leases have taken back what they can. */
  private pastLeases(charges: readonly Charge[], chargedAt: number | undefined): Charge[] {
    return charges.flatMap((charge) => {
      const lease = charge.cost < 0 ? this.leases.find(charge) : undefined;
      const cost = lease ? -lease.takeBack(-charge.cost, chargedAt) : charge.cost;
      return lease && cost === 0 ? [] : [{ ...charge, cost }];
    });
  }

  private sort(
    charges: readonly Charge[],
    leaseOf: (charge: Charge) => Lease | undefined,
  ): [central: Charge[], copied: Charge[], leased: [Charge, Lease][]] {
    const [central, copied, leased]: [Charge[], Charge[], [Charge, Lease][]] = [[], [], []];
    for (const charge of charges) {
      const lease = leaseOf(charge);
      if (lease) leased.push([charge, lease]);
      else if (this.isOnCopy(charge)) copied.push(charge);
      else central.push(charge);
      if (charge.limit.sync === 'periodic' && central.at(-1) === charge)
        this.periodic.handOver(charge);
    }
    return [central, copied, leased];
  }

  /** Redis goes first, so that local tokens are spent at the moment of admission and seldom refunded. */
  private async consumeInParts(
    charges: readonly Charge[],
    deadline: number | undefined,
  ): Promise<Decision> {
    const now = this.timing.now();
    const [central, copied, leased] = this.sort(charges, (charge) =>
      charge.limit.sync === 'leased' ? this.leases.choose(charge, now) : undefined,
    );
    const local = leased.map(([charge, lease]) => this.leasedPart(charge, lease));
    if (copied.length > 0) local.push(this.copiedPart(copied));
    const parts = central.length > 0 ? [this.centralPart(central), ...local] : local;
    const joined = (decisions: Decision[]): Decision =>
      join(
        charges,
        parts.map((part) => part.charges),
        decisions,
      );

    // A flood that a local limit refuses costs Redis nothing.
    if (parts.length > 1 && local.some((part) => !part.decline().allowed)) {
      const refusal = joined(parts.map((part) => part.decline()));
      if (!refusal.allowed) return refusal;
    }
    const admitted: Decision[] = [];
    this.inParts++;
    try {
      for (const part of parts) {
        const decision = await part.consume(deadline);
        if (!decision.allowed) {
          this.undo(parts, admitted.splice(0));
          return joined(parts.map((other) => (other === part ? decision : other.decline())));
        }
        admitted.push(decision);
      }
    } catch (error) {
      this.undo(parts, admitted);
      throw error;
    } finally {
      if (--this.inParts === 0) this.onSettled?.();
    }
    return joined(admitted);
  }

  private undo(parts: Part[], admitted: Decision[]): void {
    admitted.forEach((decision, i) => {
      const part = parts[i] as Part;
      part.undo(refundsOf(part.charges, decision), decision);
    });
  }

  private centralPart(charges: Charge[]): Part {
    return {
      charges,
      consume: (deadline) => this.central.consume(charges, deadline),
      decline: () => this.central.estimate(charges),
      undo: (refunds, decision) => this.central.undo(refunds, decision),
    };
  }

  private leasedPart(charge: Charge, lease: Lease): Part {
    return {
      charges: [charge],
      consume: (deadline) => lease.consume(charge, this.timing.now(), deadline),
      decline: () => lease.decline(charge.cost, this.timing.now()),
      undo: (refunds, decision) => {
        const rest = decision.degraded
          ? refunds
          : this.pastLeases(refunds, toMicroseconds(decision.at));
        this.central.undo(rest, decision);
      },
    };
  }

  private copiedPart(charges: Charge[]): Part {
    return {
      charges,
      consume: () => this.periodic.decide(charges, true, false),
      decline: () => this.periodic.decide(charges, true, true),
      undo: (refunds, { at }) => {
        for (const refund of refunds) this.periodic.adjust(refund, toMicroseconds(at));
      },
    };
  }
}
