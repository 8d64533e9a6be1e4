// Turns each verdict of the experiment into the next limit. All the steps are in logarithms.

import type { Verdict } from './verdict.ts';

/** The limit rests where this part of a dip shows in the latency, which is at about 1.35 times capacity. */
const TARGET = 0.68;
/** A dip is taken to be at least this deep. One that light keys fill up then lets the limit grow. */
const LEAST_DIP = 0.35;
/** The part of the error that one step corrects. */
const GAIN = 0.85;
/** The gain once this part of a dip shows in the latency. */
const SATURATED = 0.85;
const STEEP_GAIN = 1.4;
const LARGEST_STEP = 0.4;
/** A verdict with this standard error counts for half. */
const HALF_TRUSTED = 0.18;
/** Each step adds this many seats, which evens out the limits of gateways that share an upstream. */
const INCREMENT = 0.25;
/**
 * Past this part of light requests, a gateway is running out of seats for them. They fill its dips, so it takes
 * the effect of other gateways' dips for its own, and would go on giving its seats away.
 */
const CROWDED = 0.8;
/** So a step then adds more seats, up to this many when all are light. A large limit hardly feels that. */
const CROWDED_INCREMENT = 2;
/** The limit goes this far below the load at which the upstream began to refuse. */
const BELOW_REFUSALS = 0.95;
/** After refusals, steps shrink to `WARY` times their size, and then grow by `RECOVERY` times each. */
const WARY = 0.03;
const RECOVERY = 1.5;
/** Once the seats and the latency have both grown by the first of these, growth slows. At the second it stops. */
const SOME_WASTE = 0.3;
const MOST_WASTE = 0.8;
/** Latency that has grown by this much more than the seats is the upstream's own doing. */
const UNEXPLAINED = 0.9;

export class Steering {
  private boldness = 1;
  /** The limit at which latency was lowest. */
  private anchor: { readonly limit: number; readonly logLatency: number } | undefined = undefined;

  next(limit: number, verdict: Verdict): number {
    const { seatsFell, latencyFell, standardError, excessRefused, seats, lightPart } = verdict;
    // Seats that were not taken had no part in the result.
    const used = Math.min(limit, seats);
    if (excessRefused > 0) {
      this.boldness = WARY;
      return BELOW_REFUSALS * (1 - excessRefused) * used;
    }
    this.boldness = Math.min(1, RECOVERY * this.boldness);
    const target = TARGET * this.restraintAt(limit, verdict.logLatency);
    const error = target * Math.max(LEAST_DIP, seatsFell) - latencyFell;
    // Far above capacity, latency follows the whole dip however far that is, so the error understates the distance.
    const gain = latencyFell > SATURATED * seatsFell && error < 0 ? STEEP_GAIN : GAIN;
    const trust = 1 / (1 + (standardError / HALF_TRUSTED) ** 2);
    const step = Math.max(
      -LARGEST_STEP,
      Math.min(LARGEST_STEP, this.boldness * trust * gain * error),
    );
    const crowding = Math.max(0, (lightPart - CROWDED) / (1 - CROWDED));
    const increment = INCREMENT + crowding * (CROWDED_INCREMENT - INCREMENT);
    return (step < 0 ? used : limit) * Math.exp(step) + this.boldness * increment;
  }

  /**
   * The backstop. When gateways' clocks disagree, one's dip hardly shows, and all their limits would climb
   * for ever. This falls from 1 to below 0 as added seats turn out to have bought only latency.
   */
  private restraintAt(limit: number, logLatency: number): number {
    const { anchor } = this;
    const grown = anchor ? Math.log(limit / anchor.limit) : 0;
    const slowed = anchor ? logLatency - anchor.logLatency : 0;
    if (slowed <= 0 || slowed > Math.max(0, grown) + UNEXPLAINED)
      this.anchor = { limit, logLatency };
    return Math.min(1, (MOST_WASTE - Math.min(grown, slowed)) / (MOST_WASTE - SOME_WASTE));
  }
}
