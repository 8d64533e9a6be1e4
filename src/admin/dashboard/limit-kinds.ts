import type { LimitStatus } from './api-types.ts';

/** A fair queue has seats, and neither buckets nor balances. */
export const isFairQueue = ({ algorithm }: LimitStatus): boolean => algorithm === 'fair-queue';
