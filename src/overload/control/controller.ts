// This folder is the controller of `max: auto`. It finds how many requests the upstream can work on at once.
//
//            a request waits          a round is slower
//     open ──────────────────▶ ramp ────────────────────▶ hold
//       ▲ ◀───────────────────                             │
//       │    nothing waits                                 │
//       └──────────────────────────────────────────────────┘
//                   nothing has queued for a while

import type { Ticket } from '../ticket.ts';
import { Calm } from './calm.ts';
import { Experiment } from './experiment.ts';
import type { Load } from './load.ts';
import { Ramp } from './ramp.ts';
import { Steering } from './steering.ts';

/** The seats at the start, and the fewest while nothing waits. */
const FIRST_LIMIT = 16;
const LEAST_LIMIT = 2;
/** A round that is twice as slow had twice the capacity. The ramp ends this far above what that gives. */
const HEADROOM = 1.35;
/** But it keeps at least this part of its seats, since one round is a rough measure. */
const LEAST_KEPT = 0.55;
/** While nothing waits, the limit sinks to this many times the peak, so that a flood meets it early. */
const ABOVE_PEAK = 1.5;
/** The peak is taken over this long, or this many times the mean latency. */
const PEAK_WINDOW_MS = 10_000;
const PEAK_WINDOW_IN_LATENCIES = 100;
/** A hold ends when nothing has been turned away for this long, and nothing has queued for this many cycles. */
const QUIET_MS = 10_000;
const QUIET_CYCLES = 2;
/** In logarithms. If a dip lowers latency by less, the upstream has no queue, however slow it is. */
const NO_RESPONSE = 0.15;

export class Controller {
  /** What to add to the queue's time to get a time that all gateways share. */
  clockOffsetMs = 0;
  /** When it was last in a ramp. */
  rampedAt = Number.NEGATIVE_INFINITY;
  private limit = FIRST_LIMIT;
  private calm: Calm;
  private ramp: Ramp | undefined = undefined;
  private experiment: Experiment | undefined = undefined;
  private steering = new Steering();
  private peak = 0;
  private peakSince = 0;

  constructor(private readonly load: Load) {
    this.calm = new Calm(load);
  }

  get seats(): number {
    return Math.max(1, Math.round(this.experiment?.dipLimit ?? this.limit));
  }

  get phase(): 'open' | 'ramp' | 'hold' {
    if (this.experiment) return 'hold';
    return this.ramp ? 'ramp' : 'open';
  }

  onSeated(ticket: Ticket, now: number): void {
    const { experiment, ramp, load } = this;
    this.peak = Math.max(this.peak, load.seatsTaken);
    if (experiment) ticket.measurement = experiment.sampleFor(ticket);
    else if (ramp) ticket.measurement = ramp.sampleFor(ticket);
    else ticket.measurement = this.calm.sampleAt(now);
  }

  advance(now: number): void {
    if (this.experiment) this.advanceHold(this.experiment, now);
    else if (this.ramp) this.advanceRamp(this.ramp, now);
    else this.advanceOpen(now);
  }

  private advanceOpen(now: number): void {
    const { load, limit } = this;
    if (load.waiting > 0) {
      this.calm.interrupt();
      this.ramp = new Ramp(load, this.calm.latest, now);
    } else if (
      now - this.peakSince >
      Math.max(PEAK_WINDOW_MS, PEAK_WINDOW_IN_LATENCIES * load.latency.meanMs)
    ) {
      this.limit = Math.max(FIRST_LIMIT, limit / 2, Math.min(limit, ABOVE_PEAK * this.peak));
      this.peak = load.seatsTaken;
      this.peakSince = now;
    }
  }

  private advanceRamp(ramp: Ramp, now: number): void {
    this.rampedAt = now;
    const slowdown = ramp.endRound(now);
    if (slowdown === undefined) return;
    if (this.load.waiting > 0) {
      if (slowdown > 1) this.hold(this.limit * Math.max(LEAST_KEPT, HEADROOM / slowdown), now);
      else this.limit *= 2;
    } else if (this.calm.isSluggish) {
      // Either the queue has moved into the upstream, or that has become slower. Only a dip can tell.
      this.hold(this.limit, now);
    } else {
      this.open(now);
    }
  }

  private advanceHold(experiment: Experiment, now: number): void {
    const verdict = experiment.advance(now, now + this.clockOffsetMs, this.limit);
    if (verdict) {
      this.limit = Math.max(LEAST_LIMIT, this.steering.next(this.limit, verdict));
      if (verdict.latencyFell < NO_RESPONSE) this.calm = new Calm(this.load);
    }
    if (now - this.load.shedAt > QUIET_MS && experiment.quietCyclesAt(now) > QUIET_CYCLES)
      this.open(now);
  }

  private open(now: number): void {
    this.ramp = this.experiment = undefined;
    this.limit = Math.max(FIRST_LIMIT, this.limit);
    this.peakSince = now;
  }

  private hold(limit: number, now: number): void {
    this.ramp = undefined;
    this.limit = limit;
    this.steering = new Steering();
    this.experiment = new Experiment(this.load, now);
  }
}
