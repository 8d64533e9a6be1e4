import type { Scope, StoreStatus } from './api-types.ts';

/** Whose balances the store gives. Without Redis, a node knows only its own share. */
export const scopeOf = ({ kind, degraded }: StoreStatus): Scope =>
  kind === 'redis' && !degraded ? 'fleet' : 'node';

export const scopeName = (scope: Scope): string =>
  scope === 'fleet' ? 'Whole fleet' : 'This node';
