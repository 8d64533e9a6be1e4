// This folder holds the rate limiting algorithms, and reads a limit's options. An algorithm is a pure
// function of a key's usage and the time, and has a twin in Lua for Redis. This file lists them all.

import type { Algorithm } from '../core/limit.ts';
import { readChoice } from '../core/values.ts';
import { concurrency } from './concurrency.ts';
import { fixedWindow } from './fixed-window.ts';
import { leakyBucket } from './leaky-bucket.ts';
import { slidingLog } from './sliding-log.ts';
import { slidingWindow } from './sliding-window.ts';
import { tokenBucket } from './token-bucket.ts';

const OF_RATES = [tokenBucket, leakyBucket, fixedWindow, slidingLog, slidingWindow] as const;

export const ALGORITHMS = [...OF_RATES, concurrency] as const;

export type RateAlgorithm = (typeof OF_RATES)[number]['name'];
export type AlgorithmName = (typeof ALGORITHMS)[number]['name'];

export const RATE_ALGORITHMS = OF_RATES.map(({ name }) => name);
export const ALGORITHM_NAMES = ALGORITHMS.map(({ name }) => name);

/** Takes a name as `readChoice` does. The default is the first. */
export function algorithmNamed(written: unknown = ALGORITHM_NAMES[0]): Algorithm {
  return ALGORITHMS[ALGORITHM_NAMES.indexOf(readChoice(written, ALGORITHM_NAMES))] as Algorithm;
}

/** Whether text, which may be no name at all, names an algorithm that has slots. */
export function namesSlots(written: unknown): boolean {
  return ALGORITHMS.some(({ name, hasSlots }) => hasSlots && name === `${written}`.toLowerCase());
}
