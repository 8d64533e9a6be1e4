// The records of customers and of operators' bans. Each id is a kind, a colon and a name.
import type { Change } from '../algorithms/allowances.ts';
import type { Anchors } from '../core/billing-periods.ts';

export type OwnLimits = Readonly<Record<string, Change>>;

/** What tenants and consumers both have. Times are in epoch milliseconds. */
export interface Customer extends Anchors {
  readonly plan?: string | undefined;
  readonly limits?: OwnLimits | undefined;
  /** When `limits` lapse. */
  readonly until?: number | undefined;
  /** A change of plan that is to come. Null is for no plan. */
  readonly next?: { readonly plan: string | null; readonly at: number } | undefined;
  readonly metadata?: Readonly<Record<string, unknown>> | undefined;
}

export interface Records {
  /** By its name. */
  tenant: Customer;
  /** By its name. One that has a tenant is on that tenant's plan, and in its billing periods. */
  consumer: Customer & { readonly tenant?: string | undefined };
  /** By the id of a customer that was removed, so that its past periods stay as they were billed. */
  former: Anchors;
  /** By a random id. It never changes, so merging two ledgers loses nothing. */
  grant: {
    /** The id of a tenant's or a consumer's record. */
    readonly customer: string;
    readonly limit: string;
    readonly amount: number;
    readonly reason?: string | undefined;
    readonly at: number;
    /** The name of the token that was used. */
    readonly by?: string | undefined;
  };
  /** By its SHA-256 in hex. */
  key: {
    readonly consumer: string;
    readonly createdAt: number;
    readonly expiresAt?: number | undefined;
    readonly paused?: true | undefined;
  };
  /** By a random id. It has one of `ip`, `consumer` and `tenant`. */
  ban: {
    readonly ip?: string | undefined;
    readonly consumer?: string | undefined;
    readonly tenant?: string | undefined;
    readonly until: number;
    readonly reason?: string | undefined;
  };
  /** By the SHA-256 of an Idempotency-Key: the digest of what was asked, and the answer. */
  done: { readonly request: string; readonly answer: unknown };
  /** By the name of what an earlier version kept in Redis: how far that has been moved in. */
  move: { readonly position: string };
}

export type Kind = keyof Records;

/** A map, or a transaction on one. */
export interface Readable {
  get(id: string): string | undefined;
}

export const idOf = (kind: Kind, name: string): string => `${kind}:${name}`;

export function partsOf(id: string): [kind: Kind, name: string] {
  const colon = id.indexOf(':');
  return [id.slice(0, colon) as Kind, id.slice(colon + 1)];
}

/** A customer as it stands at a time, without own numbers that have lapsed, and on any plan that has come due. */
export function asOf<Each extends Customer | undefined>(customer: Each, now: number): Each {
  const { next, until = Number.POSITIVE_INFINITY } = customer ?? {};
  const lapsed = until <= now && { limits: undefined, until: undefined };
  const moved = next && next.at <= now && { plan: next.plan ?? undefined, next: undefined };
  return lapsed || moved ? { ...customer, ...lapsed, ...moved } : customer;
}

export function read<Each extends Kind>(
  source: Readable,
  kind: Each,
  name: string | undefined,
): Records[Each] | undefined {
  const text = name === undefined ? undefined : source.get(idOf(kind, name));
  return text === undefined ? undefined : JSON.parse(text);
}
