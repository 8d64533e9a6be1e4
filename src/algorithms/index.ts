import type { AlgorithmName } from '../core/limit-options.ts';
import type { Algorithm } from './algorithm.ts';
import { concurrency } from './concurrency.ts';
import { fixedWindow } from './fixed-window.ts';
import { slidingLog } from './sliding-log.ts';
import { slidingWindow } from './sliding-window.ts';
import { tokenBucket } from './token-bucket.ts';

export const ALGORITHMS: Record<AlgorithmName, Algorithm> = {
  'token-bucket': tokenBucket,
  // A token bucket that holds one token and has a queue.
  'leaky-bucket': tokenBucket,
  'fixed-window': fixedWindow,
  'sliding-log': slidingLog,
  'sliding-window': slidingWindow,
  concurrency,
};
