// A customer's credits are counted twice: in the store, which decides requests, and in the database, which
// is the record. This file reads both.

import { creditsLimit, MAX_GRANTED } from '../../algorithms/billing.ts';
import { creditsName, readUsageName } from '../../algorithms/usage-names.ts';
import { namePart } from '../../core/key.ts';
import type { CustomerKind } from '../../core/limit.ts';
import type { Account, Store } from '../../core/store.ts';
import { partsOf } from '../records.ts';
import type { Ledgers } from './ledgers.ts';
import { type SpendStore, type StoredSpend, totalSpent } from './spends.ts';

/** One customer's credits for one quota. */
export interface CreditAccount {
  readonly customer: string;
  /** The quota's `usageName`. */
  readonly limit: string;
  readonly granted: number;
  /** What the database says was spent. It is behind by what nodes have yet to save. */
  readonly recorded: number;
  /** What the store says. Undefined while Redis is away. */
  readonly counted: number | undefined;
}

export const balanceOf = ({ granted, recorded, counted = 0 }: CreditAccount): number =>
  granted - Math.max(recorded, counted);

/** The store's counter of these credits. It is read at the largest capacity, so that all that was spent shows. */
function counterOf({ customer, limit }: Pick<CreditAccount, 'customer' | 'limit'>): Account {
  const [kind, name] = partsOf(customer);
  const { of: quota, currency } = readUsageName(limit);
  return {
    limit: creditsLimit(creditsName(quota, kind as CustomerKind, currency), MAX_GRANTED),
    key: namePart(name),
  };
}

export class Credits {
  constructor(
    private readonly ledgers: Ledgers,
    private readonly spends: SpendStore,
    private readonly store: Store,
  ) {}

  /** One for each quota that these customers were given credits for, or have spent any of. */
  async accountsOf(customers: readonly string[]): Promise<CreditAccount[]> {
    const spends = new Map(customers.map((customer) => [customer, [] as StoredSpend[]]));
    for (const spend of await this.spends.of(customers)) spends.get(spend.customer)?.push(spend);
    const accounts = customers.flatMap((customer) => {
      const [totals, own] = [this.ledgers.totalsOf(customer), spends.get(customer) ?? []];
      return Array.from(
        new Set([...totals.keys(), ...own.map(({ limit }) => limit)]),
        async (limit) => {
          const { remaining, debt, degraded } = await this.store.inspect(
            counterOf({ customer, limit }),
          );
          return {
            customer,
            limit,
            granted: totals.get(limit) ?? 0,
            recorded: totalSpent(own, customer, limit),
            counted: degraded ? undefined : MAX_GRANTED - remaining + debt,
          };
        },
      );
    });
    return Promise.all(accounts);
  }

  /** Adds to what the store has counted. A negative amount takes off it. */
  async recount(account: CreditAccount, amount: number): Promise<void> {
    await this.store.adjust([{ ...counterOf(account), cost: amount }]);
  }
}
