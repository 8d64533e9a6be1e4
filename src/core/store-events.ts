import type { ClockJump } from './clock.ts';
import type { Limit } from './limit.ts';

export const REDIS_ERROR_KINDS = [
  'connection',
  'timeout',
  'slow',
  'oom',
  'loading',
  'readonly',
  'auth',
  'unreadable',
  'other',
] as const;
export type RedisErrorKind = (typeof REDIS_ERROR_KINDS)[number];

/** What a store counts for each limit: tokens for the first three, keys for the next two, and then comparisons. */
export type StoreCount = 'leased' | 'wasted' | 'overshot' | 'evicted' | 'overflowed' | 'conflicts';

/** Hears what a store does beside deciding. Any of these may come often, so they must be cheap. */
export interface StoreListener {
  counted(what: StoreCount, limit: Limit, amount: number): void;
  redisAnswered(elapsedMs: number): void;
  redisFailed(kind: RedisErrorKind): void;
  /** A write to the state folder failed. */
  saveFailed(): void;
  clockJumped(jump: ClockJump): void;
}

/** Passes what the parts of one store report on to whoever listens. */
export class StoreEvents implements StoreListener {
  readonly listeners = new Set<Partial<StoreListener>>();

  counted(what: StoreCount, limit: Limit, amount: number): void {
    if (amount > 0) for (const listener of this.listeners) listener.counted?.(what, limit, amount);
  }

  clockJumped(jump: ClockJump): void {
    for (const listener of this.listeners) listener.clockJumped?.(jump);
  }

  saveFailed(): void {
    for (const listener of this.listeners) listener.saveFailed?.();
  }

  redisAnswered(elapsedMs: number): void {
    for (const listener of this.listeners) listener.redisAnswered?.(elapsedMs);
  }

  redisFailed(kind: RedisErrorKind): void {
    for (const listener of this.listeners) listener.redisFailed?.(kind);
  }
}
