import type { Grants } from '../../admission/overage.ts';
import type { CustomerKind } from '../../core/limit.ts';
import { SplitMap } from '../../core/split-map.ts';
import { idOf, type Records } from '../records.ts';

interface Ledger {
  readonly grantIds: Set<string>;
  /** The sum of the grants, by the quota's `usageName`. */
  readonly totals: Map<string, number>;
}

/** Each customer's grants of credits, by the id of its record. */
export class Ledgers implements Grants {
  private readonly ledgers = new SplitMap<Ledger>();

  get isEmpty(): boolean {
    return this.ledgers.size === 0;
  }

  grantedTo(by: CustomerKind, name: string, quota: string): number {
    return this.totalsOf(idOf(by, name)).get(quota) ?? 0;
  }

  totalsOf(customer: string): ReadonlyMap<string, number> {
    return this.ledgers.get(customer)?.totals ?? NONE;
  }

  grantIdsOf(customer: string): string[] {
    return [...(this.ledgers.get(customer)?.grantIds ?? [])];
  }

  customers(): Iterable<string> {
    return this.ledgers.keys();
  }

  index(id: string, { customer, limit, amount }: Records['grant'], step: 1 | -1): void {
    const ledger = this.ledgers.get(customer) ?? { grantIds: new Set(), totals: new Map() };
    ledger.totals.set(limit, (ledger.totals.get(limit) ?? 0) + step * amount);
    if (step === 1) ledger.grantIds.add(id);
    else ledger.grantIds.delete(id);
    if (ledger.grantIds.size > 0) this.ledgers.set(customer, ledger);
    else this.ledgers.delete(customer);
  }
}

const NONE: ReadonlyMap<string, number> = new Map();
