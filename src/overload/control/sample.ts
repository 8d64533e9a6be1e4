// The durations of some requests, summed up so that two such samples can be compared.

import type { Measurement, Ticket } from '../ticket.ts';

/** How many standard errors a difference needs to be believed. */
const SIGNIFICANT = 2.4;

/** A measured value, and the square of its standard error. */
export interface Estimate {
  readonly value: number;
  readonly variance: number;
}

export const difference = (a: Estimate, b: Estimate): Estimate => ({
  value: a.value - b.value,
  variance: a.variance + b.variance,
});

/** Whether it is above zero by more than chance would explain. */
export const isSignificant = ({ value, variance }: Estimate): boolean =>
  value > SIGNIFICANT * Math.sqrt(variance);

export class Sample implements Measurement {
  answered = 0;
  /** Those for which the upstream said that it was overloaded. */
  refused = 0;
  /** Those of keys that were neither the heaviest nor being shed. */
  light = 0;
  private sum = 0;
  private sumOfSquares = 0;
  private seats = 0;

  /**
   * Durations are averaged as log(duration + `scaleMs`), where that is about the mean. So neither a few
   * very slow requests nor the jitter of very fast ones drowns the rest.
   */
  constructor(private readonly scaleMs: number) {}

  get count(): number {
    return this.answered + this.refused;
  }

  /** How many seats were taken when its requests were sent. */
  get meanSeats(): number {
    return this.seats / this.count;
  }

  /** The logarithm of an answered request's usual duration. */
  get logLatency(): Estimate {
    const { answered, scaleMs } = this;
    const mean = this.sum / answered;
    const spread = Math.max(0, this.sumOfSquares / answered - mean ** 2);
    const usualMs = Math.exp(mean) - scaleMs;
    return {
      value: Math.log(usualMs),
      variance: (spread / answered) * (1 + scaleMs / usualMs) ** 2,
    };
  }

  get refusedPart(): Estimate {
    const value = this.refused / this.count;
    return { value, variance: (value * (1 - value)) / this.count };
  }

  add({ seatsTaken, isHeavy }: Ticket, durationMs: number, isRefused: boolean): void {
    this.seats += seatsTaken;
    if (!isHeavy) this.light++;
    if (isRefused) {
      this.refused++;
      return;
    }
    const logarithm = Math.log(durationMs + this.scaleMs);
    this.answered++;
    this.sum += logarithm;
    this.sumOfSquares += logarithm ** 2;
  }
}
