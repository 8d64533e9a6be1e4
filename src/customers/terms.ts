// Turns what customers' records say into the limits that their requests are charged under.

import { type Allowance, type Limit, UNLIMITED, withCompanions } from '../core/limit.ts';
import { BillingCycle } from '../policy/billing-cycle.ts';
import type { Identity } from '../policy/directory.ts';
import { limitsOf, type Rule } from '../policy/rule.ts';
import { anchorsOf } from './billing/periods.ts';
import type { Customer, OwnLimits } from './records.ts';

const MAX_CYCLES = 250_000;

export class TermsReader {
  /** The longest time to recover that the store knows each limit to have. */
  private readonly declared = new Map<string, number>();
  /** All the callers of one customer must share one, or their charges could not share a batch. */
  private readonly cycles = new Map<number | string, BillingCycle>();

  constructor(
    private readonly rules: readonly Rule[],
    private readonly declare: (limit: Limit) => void,
  ) {
    for (const { id, recoveryTime } of limitsOf(rules))
      this.declared.set(id, Math.max(recoveryTime, this.declared.get(id) ?? 0));
  }

  cycleOf(customer: Customer | undefined): BillingCycle | undefined {
    const anchors = anchorsOf(customer);
    if (anchors === undefined) return undefined;
    const signature = anchors.earlierAnchors
      ? JSON.stringify(anchors)
      : (anchors.billingAnchor as number);
    if (this.cycles.size >= MAX_CYCLES) this.cycles.clear();
    const cycle = this.cycles.get(signature) ?? new BillingCycle(anchors);
    this.cycles.set(signature, cycle);
    return cycle;
  }

  /** Later layers outrank earlier ones. */
  ownNumbers(plan: string | undefined, ...layers: (OwnLimits | undefined)[]): Identity['own'] {
    if (!layers.some(Boolean)) return undefined;
    const own = new Map<string, Allowance>();
    for (const { limit, vary } of this.rules) {
      const changes = layers.flatMap((layer) =>
        layer && Object.hasOwn(layer, limit.name) ? (layer[limit.name] ?? []) : [],
      );
      const allowance = changes.length > 0 ? vary?.(plan, ...changes) : undefined;
      // Numbers that no longer suit their limit give way to the plan's.
      if (allowance === undefined || Array.isArray(allowance)) continue;
      own.set(limit.name, allowance);
      if (allowance !== UNLIMITED)
        for (const each of withCompanions([allowance])) this.declareIfSlower(each);
    }
    return own;
  }

  /** A store guards a limit's usage by how long that takes to recover. */
  private declareIfSlower(limit: Limit): void {
    if (limit.recoveryTime <= (this.declared.get(limit.id) ?? 0)) return;
    this.declared.set(limit.id, limit.recoveryTime);
    this.declare(limit);
  }
}
