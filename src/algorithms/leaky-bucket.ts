import { quotient } from '../core/arithmetic.ts';
import { SECOND } from '../core/clock.ts';
import type { Algorithm } from '../core/limit.ts';
import { onlyExact } from './steps.ts';
import { tokenBucket } from './token-bucket.ts';

const LONGEST_DEFAULT_QUEUE = 30 * SECOND;

/** A token bucket that holds one token and has a queue. */
export const leakyBucket: Algorithm<'leaky-bucket'> = {
  ...tokenBucket,
  name: 'leaky-bucket',
  tag: 'lb',
  fixedBurst: 1,
  cannotSync: onlyExact('it must space out the requests of all nodes'),

  defaultQueue({ count, writtenCount, period }) {
    const drained = quotient(count, LONGEST_DEFAULT_QUEUE, 0, period.microseconds);
    return Math.min(Math.ceil(writtenCount), drained);
  },
};
