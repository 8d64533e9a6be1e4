// A fair queue is written like any limit, so this file reads its options. It keeps no counters, so
// no store ever sees one: `overload/` has its workings.

import { parseDurationWithin } from '../core/duration.ts';
import type { Algorithm } from '../core/limit.ts';
import { readWholeNumber } from '../core/values.ts';
import { concurrency } from './concurrency.ts';
import { onlyExact } from './steps.ts';

export const fairQueue: Algorithm<'fair-queue'> = {
  ...concurrency,
  name: 'fair-queue',
  tag: 'fq',
  cannotSync: onlyExact('each node has a queue of its own'),
};

export interface FairQueueOptions {
  algorithm: 'fair-queue';
  /** The most requests at once, over the whole fleet. Default: `auto`, which finds the number. */
  max?: number | 'auto' | undefined;
  /** How long a request may wait, such as `2s`. The default follows the latency, from 1 to 30 s. */
  maxWait?: string | undefined;
  /** A key's share, beside the weights of other keys. Default: 1. */
  weight?: number | undefined;
  /** Count and report, but never refuse or delay. */
  shadow?: boolean | undefined;
}

export function readMax(value: unknown): number | 'auto' {
  return `${value}`.trim().toLowerCase() === 'auto' ? 'auto' : readWholeNumber(value, 0);
}

/** In milliseconds. */
export const readMaxWait = (value: unknown): number =>
  parseDurationWithin(String(value), '0ms', '24h');

export function readWeight(value: unknown): number {
  const weight = typeof value === 'string' || typeof value === 'number' ? Number(value) : 0;
  if (weight >= 0.01 && weight <= 10_000) return weight;
  throw new RangeError('must be a number from 0.01 to 10000');
}
