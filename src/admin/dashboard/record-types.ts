import type { Ban, Consumer, Tenant, Tenants } from '../api/record-answers.ts';

export type * from '../api/record-answers.ts';

export type CustomerKind = 'consumer' | 'tenant';

export interface CustomerName {
  readonly kind: CustomerKind;
  readonly name: string;
}

/** A tenant lacks the fields that only consumers have. */
export type Customer = CustomerName & Tenant & Partial<Consumer>;

export interface Lists {
  readonly consumers: Consumer;
  readonly tenants: Tenant;
  readonly bans: Ban;
}

export type Page<List extends keyof Lists> = Record<List, readonly Lists[List][]> &
  Omit<Tenants, 'tenants'>;
