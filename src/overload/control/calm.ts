// What the controller learns while nothing waits: how the upstream behaves when it is not overloaded.

import type { Load } from './load.ts';
import { difference, type Estimate, isSignificant, Sample } from './sample.ts';

/** How many requests each measurement has. */
const SAMPLE_SIZE = 256;
/** A sample is scaled by the mean latency, which takes this many requests to know. */
const WARM_UP = 64;

export class Calm {
  /** From the latest whole sample. */
  latest: { readonly logLatency: Estimate; readonly arrivalsPerMs: number } | undefined = undefined;
  private best: Estimate | undefined = undefined;
  private sample: Sample | undefined = undefined;
  private startedAt = 0;
  private arrivalsAtStart = 0;

  constructor(private readonly load: Load) {}

  /** Whether the latest sample was over twice as slow as the best. */
  get isSluggish(): boolean {
    if (this.latest === undefined || this.best === undefined) return false;
    const { value, variance } = difference(this.latest.logLatency, this.best);
    return isSignificant({ value: value - Math.LN2, variance });
  }

  /** Gives the sample for a request that is being sent. */
  sampleAt(now: number): Sample | undefined {
    const { sample, load } = this;
    if (load.latency.count < WARM_UP || (sample && sample.answered < SAMPLE_SIZE)) return sample;
    if (sample) {
      const { logLatency } = sample;
      const arrivalsPerMs = (load.arrivals - this.arrivalsAtStart) / (now - this.startedAt);
      this.latest = { logLatency, arrivalsPerMs };
      if (this.best === undefined || logLatency.value < this.best.value) this.best = logLatency;
    }
    this.startedAt = now;
    this.arrivalsAtStart = load.arrivals;
    this.sample = new Sample(load.latency.meanMs);
    return this.sample;
  }

  /** Drops the sample in progress, as a queue has formed. */
  interrupt(): void {
    this.sample = undefined;
  }
}
