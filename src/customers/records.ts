// The records of customers and of operators' bans. Each id is a kind, a colon and a name.
import type { Change } from '../algorithms/allowances.ts';

export type OwnLimits = Readonly<Record<string, Change>>;

export interface Records {
  /** By its name. */
  tenant: {
    readonly plan?: string | undefined;
    readonly limits?: OwnLimits | undefined;
    readonly until?: number | undefined;
  };
  /** By its name. One that has a tenant is on that tenant's plan. */
  consumer: {
    readonly tenant?: string | undefined;
    readonly plan?: string | undefined;
    readonly limits?: OwnLimits | undefined;
  };
  /** By its SHA-256 in hex. */
  key: {
    readonly consumer: string;
    readonly createdAt: number;
    readonly expiresAt?: number | undefined;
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

export function read<Each extends Kind>(
  source: Readable,
  kind: Each,
  name: string | undefined,
): Records[Each] | undefined {
  const text = name === undefined ? undefined : source.get(idOf(kind, name));
  return text === undefined ? undefined : JSON.parse(text);
}
