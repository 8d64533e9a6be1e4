import type { Directory, Identity } from '../policy/directory.ts';
import type { OwnLimits } from './records.ts';

/** A consumer as a policy file lists it. */
export interface ListedConsumer {
  /** Hashes, in hex. */
  readonly keys: readonly string[];
  readonly tenant?: string | undefined;
  readonly plan?: string | undefined;
  readonly limits?: OwnLimits | undefined;
}

/** The directory of a policy file. */
export class ListedCustomers implements Directory {
  private readonly byKeyHash = new Map<string, Identity>();
  private readonly byName = new Map<string, Identity>();
  private readonly tenantPlans = new Map<string | undefined, string | undefined>();

  /** Where consumers disagree about a key's holder or a tenant's plan, the first stands. */
  constructor(private readonly written: Record<string, ListedConsumer>) {
    const entries = Object.entries(written);
    for (const [, { tenant, plan }] of entries) {
      if (tenant !== undefined)
        this.tenantPlans.set(tenant, this.planOf(tenant) ?? plan?.toLowerCase());
    }
    for (const [consumer, { keys, tenant, plan }] of entries) {
      const identity = { consumer, tenant, plan: this.planOf(tenant) ?? plan?.toLowerCase() };
      this.byName.set(consumer, identity);
      for (const hash of keys) this.byKeyHash.set(hash, this.holderOf(hash) ?? identity);
    }
  }

  get hasKeys(): boolean {
    return this.byKeyHash.size > 0;
  }

  holderOf(keyHash: string): Identity | undefined {
    return this.byKeyHash.get(keyHash);
  }

  consumer(name: string): Identity | undefined {
    return this.byName.get(name);
  }

  /** As it is written. */
  listing(name: string): ListedConsumer | undefined {
    return this.byName.has(name) ? this.written[name] : undefined;
  }

  consumers(): Identity[] {
    return [...this.byName.values()];
  }

  hasTenant(name: string): boolean {
    return this.tenantPlans.has(name);
  }

  planOf(tenant: string | undefined): string | undefined {
    return this.tenantPlans.get(tenant);
  }
}
