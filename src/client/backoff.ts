import { parseDurationWithin } from '../core/duration.ts';
import { readChoice } from '../core/values.ts';

const JITTERS = ['full', 'equal', 'decorrelated', 'none'] as const;

export type Jitter = (typeof JITTERS)[number];

export interface BackoffOptions {
  /** A duration such as `250ms`, or milliseconds. Default: `1s`. */
  baseDelay?: string | number | undefined;
  /** Default: `60s`. */
  maxDelay?: string | number | undefined;
  /** Default: `full`. */
  jitter?: Jitter | undefined;
  /** Gives a number in [0, 1). Default: `Math.random`. */
  random?: (() => number) | undefined;
}

export interface Schedule {
  readonly baseMs: number;
  readonly maxMs: number;
  readonly jitter: Jitter;
  readonly random: () => number;
}

/** The waits before each retry in turn, in milliseconds, without end. */
export function backoff(options: BackoffOptions = {}): Generator<number, never> {
  return delaysOf(scheduleOf(options));
}

export function scheduleOf(options: BackoffOptions): Schedule {
  const { baseDelay = '1s', maxDelay = '60s', jitter = 'full', random = Math.random } = options;
  return {
    baseMs: readOption('baseDelay', () => readDelay(baseDelay)),
    maxMs: readOption('maxDelay', () => readDelay(maxDelay)),
    jitter: readOption('jitter', () => readChoice(jitter, JITTERS)),
    random,
  };
}

export function* delaysOf({ baseMs, maxMs, jitter, random }: Schedule): Generator<number, never> {
  let ceiling = Math.min(maxMs, baseMs);
  let delay = baseMs;
  for (; ; ceiling = Math.min(maxMs, ceiling * 2)) {
    if (jitter === 'full') delay = random() * ceiling;
    else if (jitter === 'equal') delay = ((1 + random()) * ceiling) / 2;
    else if (jitter === 'none') delay = ceiling;
    else delay = Math.min(maxMs, baseMs + random() * (3 * delay - baseMs));
    yield delay;
  }
}

/** Names the option in the message of whatever is wrong with it. */
export function readOption<Value>(name: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    throw new RangeError(`${name}: ${(error as Error).message}`);
  }
}

function readDelay(delay: string | number): number {
  if (typeof delay !== 'number') return parseDurationWithin(String(delay), '0ms', '1year');
  if (delay >= 0) return delay;
  throw new RangeError(`must be 0 or more, but is ${delay}`);
}
