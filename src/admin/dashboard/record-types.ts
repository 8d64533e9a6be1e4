// What the admin API answers about customers and the fleet. Times are in ISO 8601.
import type { Scope } from './api-types.ts';

export interface Customer {
  readonly name: string;
  readonly plan: string | null;
  readonly limits: Readonly<Record<string, unknown>>;
  /** Those in the policy file are read-only. */
  readonly source: 'api' | 'policy';
}

export interface Tenant extends Customer {
  readonly until: string | null;
}

export interface ApiKey {
  readonly id: string;
  readonly createdAt: string | null;
  readonly expiresAt: string | null;
}

export interface Consumer extends Customer {
  readonly tenant: string | null;
  readonly keys: readonly ApiKey[];
}

export interface IssuedKey {
  readonly id: string;
  /** Missing from the answer to a retry. */
  readonly key?: string;
}

export type CustomerKind = 'consumer' | 'tenant';

export interface Ban extends Partial<Record<CustomerKind | 'ip' | 'reason', string>> {
  readonly id: string;
  readonly until: string;
  /** With `key`, for a ban that a limit made. */
  readonly limit?: string;
  readonly key?: string;
}

export interface Lists {
  readonly consumers: Consumer;
  readonly tenants: Tenant;
  readonly bans: Ban;
}

export type Page<List extends keyof Lists> = Record<List, readonly Lists[List][]> & {
  readonly next: string | null;
};

export interface UsageRow {
  readonly day: string;
  readonly tenant: string | null;
  readonly consumer?: string | null;
  readonly allowed: number;
  readonly refused: number;
  readonly tokens: Readonly<Record<string, number>>;
}

export interface Refusal extends Partial<Record<CustomerKind | 'plan', string>> {
  readonly arrivedAt: string;
  readonly requestId: string;
  readonly address: string;
  readonly method: string;
  readonly path: string;
  readonly cause: string;
  readonly retryAfterMs?: number | null;
  readonly limits: readonly {
    readonly limit: string;
    readonly key: string;
    readonly banned?: boolean;
    readonly shadow?: boolean;
  }[];
  readonly queues?: readonly {
    readonly limit: string;
    readonly key: string;
    readonly result?: string;
    readonly shadow?: boolean;
  }[];
}

export interface Refusals {
  readonly scope: Scope;
  readonly refusals: readonly Refusal[];
}

export interface FleetNode {
  readonly id: string;
  readonly name: string;
  readonly version: string;
  readonly startedAt: string;
  readonly policyHash: string;
  readonly reloadError: string | null;
  readonly isThis: boolean;
}

export interface Nodes {
  readonly scope: Scope;
  readonly nodes: readonly FleetNode[];
}
