// What the pages work out from a node's status.

import type { LimitStatus, Scope, Status, StoreStatus } from './api-types.ts';

/** Whose balances the store gives. Without Redis, a node knows only its own share. */
export const scopeOf = ({ kind, degraded }: StoreStatus): Scope =>
  kind === 'redis' && !degraded ? 'fleet' : 'node';

export const scopeName = (scope: Scope): string =>
  scope === 'fleet' ? 'Whole fleet' : 'This node';

export const plansOf = ({ limits }: Status): string[] => [
  ...new Set(limits.flatMap(({ plans }) => plans)),
];

/** A fair queue has seats, and neither buckets nor balances. */
export const isFairQueue = ({ algorithm }: LimitStatus): boolean => algorithm === 'fair-queue';
