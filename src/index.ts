export type { BanOptions } from './algorithms/ban-options.ts';
export type { AlgorithmName, RateAlgorithm } from './algorithms/index.ts';
export type { Decision, Figures, RefusalReason } from './core/decision.ts';
export type { SyncMode } from './core/limit.ts';
export type { Observer } from './core/observer.ts';
export type { Store } from './core/store.ts';
export { rateLimitHeaders } from './fronts/middleware/decision-headers.ts';
export { createLimiter } from './limiter/create-limiter.ts';
export type {
  AdjustOptions,
  Amount,
  ConsumeOptions,
  Limiter,
  ManyLimitsOptions,
  OneLimitOptions,
  PlannedLimitOptions as LimitOptions,
  ReleaseOptions,
  WaitOptions,
} from './limiter/types.ts';
export { OverloadedError } from './limiter/wait.ts';
export type { Priority } from './overload/ticket.ts';
export { type MemoryStoreOptions, memoryStore } from './stores/memory/memory-store.ts';
