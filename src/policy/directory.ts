import type { Tally } from '../admission/front.ts';
import type { Grants } from '../admission/overage.ts';
import type { Allowance } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { Window } from '../core/windows.ts';
import type { Address } from '../http/address.ts';
import type { BillingCycle } from './billing-cycle.ts';

/** The claims of a verified token. */
export type Claims = Readonly<Record<string, unknown>>;

/** What a policy has verified about a caller. */
export interface Identity {
  readonly consumer?: string | undefined;
  readonly tenant?: string | undefined;
  /** In lower case. */
  readonly plan?: string | undefined;
  readonly claims?: Claims | undefined;
  /** Its own numbers, by the name of the limit. */
  readonly own?: ReadonlyMap<string, Allowance> | undefined;
  /** Set if its months begin on a day of its own. */
  readonly cycle?: BillingCycle | undefined;
  /** Set for the holder of a key that is paused. */
  readonly isPaused?: boolean | undefined;
}

/** What a tenant's record adds to a caller. */
export type Terms = Pick<Identity, 'own' | 'cycle'>;

/** What a team's calls to models have cost in one billing period. */
export interface ModelCosts {
  readonly period: Window;
  /** When it was added up, in epoch milliseconds. */
  readonly at: number;
  readonly currency: string;
  /** In millionths. */
  readonly byModel: ReadonlyMap<string, number>;
}

/** The consumers and tenants that a policy knows. It answers at once, and may change between requests. */
export interface Directory {
  readonly hasKeys: boolean;
  /** By the SHA-256 of an API key, in hex. */
  holderOf(keyHash: string): Identity | undefined;
  consumer(name: string): Identity | undefined;
  consumers(): Identity[];
  hasTenant(name: string): boolean;
  planOf(tenant: string | undefined): string | undefined;
  /** True until it has heard of the fleet's customers. */
  readonly isIncomplete?: boolean;
  /** A tenant's own months, and its own numbers on top of this plan's. */
  termsOf?(tenant: string | undefined, plan: string | undefined): Terms;
  readonly grants?: Grants;
  /** How many milliseconds a ban on this caller has left, or 0. */
  banOn?(address: () => Address, identity: Identity | undefined): number;
  /** Where what this caller uses is counted. */
  tallyOf?(identity: Identity): Tally | undefined;
  /** Of this caller's team, in its running period. Undefined if that is not known just now. */
  costsOf?(identity: Identity): Promise<ModelCosts | undefined>;
}

/** How a policy reads Bearer tokens. */
export interface Tokens {
  readonly tenantClaim: string | undefined;
  readonly planClaim: string | undefined;
  /**
   * Takes text that has a token's shape, and gives undefined if it is not valid. Rejects only if the
   * keys to verify it cannot be had.
   */
  verify(token: string, observer: Observer): Claims | undefined | Promise<Claims | undefined>;
}
