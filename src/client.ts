export { type BackoffOptions, backoff, type Jitter } from './client/backoff.ts';
export { createFetch } from './client/create-fetch.ts';
export type { FetchOptions, RetryEvent } from './client/options.ts';
export { sleep } from './core/sleep.ts';
