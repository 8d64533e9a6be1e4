// Compares the requests that were sent in a dip with those that were sent with all the seats.

import { difference, isSignificant, type Sample } from './sample.ts';

/** With fewer answers than this, a sample says nothing. */
const LEAST_SAMPLE = 8;
/** Keeps a sample of equal durations from having endless weight. */
const LEAST_VARIANCE = 1e-6;

export type Pair = readonly [high: Sample, low: Sample];

export interface Verdict {
  /** In logarithms: how far the seats fell in the dips, and how far the latency fell with them. */
  readonly seatsFell: number;
  readonly latencyFell: number;
  /** Of `latencyFell`. */
  readonly standardError: number;
  /** The part of the requests that the upstream refused only outside the dips, if that is clear. */
  readonly excessRefused: number;
  /** The seats that were taken outside the dips, and the logarithm of the latency there. */
  readonly seats: number;
  readonly logLatency: number;
  /** The part of the requests outside the dips that came from light keys. */
  readonly lightPart: number;
}

/** An upstream that refuses or times out on nearly everything leaves no latency to compare. Its load is halved. */
const COLLAPSED: Verdict = {
  seatsFell: 0,
  latencyFell: 0,
  standardError: 0,
  excessRefused: 0.5,
  seats: Number.POSITIVE_INFINITY,
  logLatency: 0,
  lightPart: 0,
};

const total = (
  samples: readonly Sample[],
  of: 'answered' | 'refused' | 'light' | 'count',
): number => samples.reduce((sum, each) => sum + each[of], 0);

function isCollapsed(samples: readonly Sample[]): boolean {
  return total(samples, 'refused') >= 2 * Math.max(LEAST_SAMPLE, total(samples, 'answered'));
}

/** The more precise a pair is, the more it counts. Undefined if none has enough requests. */
export function verdictOf(pairs: readonly Pair[]): Verdict | undefined {
  const usable = pairs
    .filter((pair) => pair.every(({ answered }) => answered >= LEAST_SAMPLE))
    .map(([high, low]) => {
      const fall = difference(high.logLatency, low.logLatency);
      return { high, low, fall: fall.value, weight: 1 / (fall.variance + LEAST_VARIANCE) };
    });
  if (usable.length === 0) return isCollapsed(pairs.flat()) ? COLLAPSED : undefined;
  const weights = usable.reduce((sum, { weight }) => sum + weight, 0);
  const mean = (of: (pair: (typeof usable)[number]) => number): number =>
    usable.reduce((sum, pair) => sum + of(pair) * pair.weight, 0) / weights;
  const excesses = usable.map(({ high, low }) => difference(high.refusedPart, low.refusedPart));
  const highs = pairs.map(([high]) => high);
  return {
    seatsFell: mean(({ high, low }) => Math.log(high.meanSeats / low.meanSeats)),
    latencyFell: mean(({ fall }) => fall),
    standardError: Math.sqrt(1 / weights),
    excessRefused: Math.max(0, ...excesses.filter(isSignificant).map(({ value }) => value)),
    seats: mean(({ high }) => high.meanSeats),
    logLatency: mean(({ high }) => high.logLatency.value),
    lightPart: total(highs, 'light') / total(highs, 'count'),
  };
}
