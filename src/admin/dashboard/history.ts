import type { LimitStatus, Status } from './api-types.ts';

const KEPT_SECONDS = 300;
/** The figures beside the charts are means over this long, so that they can be read. */
const RECENT_SECONDS = 10;

export interface Sample {
  readonly status: Status;
  readonly limits: ReadonlyMap<string, LimitStatus>;
  /** Whether it follows the one before without a restart or a break in polling. */
  readonly continues: boolean;
}

/** Reads a total from a sample. Undefined where the sample has none, as before a limit was added. */
export type Counter = (sample: Sample) => number | undefined;

export type Series = (number | null)[];

const clock: Counter = ({ status }) => status.now / 1000;

/** For one limit, as it now is a shadow or not. Or for all requests, whatever refused them. */
export const outcomeCounter =
  (outcome: 'allowed' | 'refused', limit?: LimitStatus): Counter =>
  ({ status: { requests, rejections }, limits }) => {
    if (outcome === 'allowed') return (limit ? limits.get(limit.name) : requests)?.allowed;
    if (limit) return limits.get(limit.name)?.[limit.shadow ? 'wouldRefuse' : 'enforced'];
    return requests.refused + sum(Object.values(rejections));
  };

/** The node reports only totals. This keeps the last few minutes of them, and makes rates. */
export class History {
  #samples: Sample[] = [];
  #isBroken = false;

  add(status: Status): void {
    const last = this.#samples.at(-1)?.status;
    // Another node's totals, or a clock that was set back, cannot join the same line.
    if (last && (last.node.name !== status.node.name || last.now > status.now)) this.#samples = [];
    this.#samples = this.#samples.filter(
      ({ status: { now } }) => now >= status.now - KEPT_SECONDS * 1000,
    );
    this.#samples.push({
      status,
      limits: new Map(status.limits.map((limit) => [limit.name, limit])),
      continues: !this.#isBroken && last?.node.startedAt === status.node.startedAt,
    });
    this.#isBroken = false;
  }

  markBreak(): void {
    this.#isBroken = true;
  }

  /** Epoch seconds, one for each value of a series over the same span. */
  times(seconds = KEPT_SECONDS): number[] {
    return this.#last(seconds).map(({ status }) => status.now / 1000);
  }

  /** For each sample, how fast a counter rose, per second. */
  rates(counter: Counter, seconds = KEPT_SECONDS): Series {
    return this.ratios(counter, clock, seconds);
  }

  /** For each sample, the rise of one counter divided by that of another. */
  ratios(counter: Counter, per: Counter, seconds = KEPT_SECONDS): Series {
    const units = this.#rises(per, seconds);
    return this.#rises(counter, seconds).map((rise, i) => {
      const unit = units[i];
      return rise === null || !unit ? null : rise / unit;
    });
  }

  /** A rate or a ratio as one figure, for the last few seconds. */
  recent(counter: Counter, per = clock): number | null {
    const rises = this.#rises(counter, RECENT_SECONDS);
    const units = sum(this.#rises(per, RECENT_SECONDS).filter((_, i) => rises[i] !== null));
    return units > 0 ? sum(rises) / units : null;
  }

  rise(counter: Counter, seconds: number): number {
    return sum(this.#rises(counter, seconds));
  }

  #last(seconds: number): Sample[] {
    const from = (this.#samples.at(-1)?.status.now ?? 0) - seconds * 1000;
    return this.#samples.slice(this.#samples.findLastIndex(({ status }) => status.now < from) + 1);
  }

  #rises(counter: Counter, seconds: number): Series {
    const samples = this.#last(seconds);
    const offset = this.#samples.length - samples.length;
    return samples.map((sample, i) => {
      const previous = this.#samples[offset + i - 1];
      if (!previous || !sample.continues) return null;
      const [before, after] = [counter(previous), counter(sample)];
      // A total falls when a worker restarts, and then the rise is unknown.
      return before === undefined || after === undefined || after < before ? null : after - before;
    });
  }
}

export const sum = (values: readonly (number | null)[]): number =>
  values.reduce<number>((total, value) => total + (value ?? 0), 0);
