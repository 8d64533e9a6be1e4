import type { Ban, Consumer, Tenant } from '../api/record-answers.ts';

export type * from '../api/record-answers.ts';

export type Customer = Consumer | Tenant;
export type CustomerKind = 'consumer' | 'tenant';

export interface Lists {
  readonly consumers: Consumer;
  readonly tenants: Tenant;
  readonly bans: Ban;
}

export type Page<List extends keyof Lists> = Record<List, readonly Lists[List][]> & {
  readonly next: string | null;
};
