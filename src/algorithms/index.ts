// This folder holds the rate limiting algorithms, and reads a limit's options. An algorithm is a pure
// function of a key's usage and the time, and has a twin in Lua for Redis. This file lists them all.

import type { Algorithm } from '../core/limit.ts';
import { readChoice } from '../core/values.ts';
import { concurrency } from './concurrency.ts';
import { fairQueue } from './fair-queue.ts';
import { fixedWindow } from './fixed-window.ts';
import { leakyBucket } from './leaky-bucket.ts';
import { slidingLog } from './sliding-log.ts';
import { slidingWindow } from './sliding-window.ts';
import { tokenBucket } from './token-bucket.ts';

const OF_RATES = [tokenBucket, leakyBucket, fixedWindow, slidingLog, slidingWindow] as const;

/** Those that a store runs. */
export const ALGORITHMS = [...OF_RATES, concurrency] as const;
const NAMED = [...ALGORITHMS, fairQueue] as const;

export type RateAlgorithm = (typeof OF_RATES)[number]['name'];
export type AlgorithmName = (typeof NAMED)[number]['name'];

export const RATE_ALGORITHMS = OF_RATES.map(({ name }) => name);
export const ALGORITHM_NAMES = NAMED.map(({ name }) => name);

/** Takes a name as `readChoice` does. The default is the first. */
export function algorithmNamed(written: unknown = ALGORITHM_NAMES[0]): Algorithm {
  return NAMED[ALGORITHM_NAMES.indexOf(readChoice(written, ALGORITHM_NAMES))] as Algorithm;
}

/** Like `algorithmNamed`, but gives undefined for an unknown name. */
export function algorithmIfNamed(written: unknown): Algorithm | undefined {
  try {
    return algorithmNamed(written);
  } catch {
    return undefined;
  }
}
