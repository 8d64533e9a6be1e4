// The ramp finds the upstream's capacity quickly and roughly. The seats double after each round of
// requests, until a round is clearly slower than those before it.

import type { Ticket } from '../ticket.ts';
import type { Calm } from './calm.ts';
import type { Load } from './load.ts';
import { difference, type Estimate, isSignificant, Sample } from './sample.ts';

const ROUND_SIZE = 64;
/** A round may end with this many still running, once they have had the mean latency. They may hang. */
const STRAGGLERS = 12;
/** In logarithms, 1.4 times. A whole doubling past capacity makes requests twice as slow. */
const CLEARLY_SLOWER = 0.35;
/** If arrivals have grown by this many times, they filled the seats, and the upstream has not changed. */
const SURGE = 2;

class Round extends Sample {
  readonly running = new Set<Ticket>();
  sent = 0;
  lastSentAt = 0;

  /** The logarithm of the seat time that one answer takes. An upstream that refuses half is twice as slow. */
  get cost(): Estimate {
    const { value, variance } = this.logLatency;
    return { value: value - Math.log(this.answered / this.count), variance };
  }

  override add(ticket: Ticket, durationMs: number, isRefused: boolean): void {
    if (this.running.delete(ticket)) super.add(ticket, durationMs, isRefused);
  }
}

export class Ramp {
  private round: Round | undefined = undefined;
  private readonly scaleMs: number;
  private readonly arrivalsAtStart: number;
  /** The costs of the rounds so far. */
  private readonly baseline: Estimate[] = [];

  constructor(
    private readonly load: Load,
    private readonly calm: Calm['latest'],
    private readonly startedAt: number,
  ) {
    this.scaleMs = load.latency.meanMs;
    this.arrivalsAtStart = load.arrivals;
  }

  /** A round starts once its seats are full, since requests that are sent before that meet less load. */
  sampleFor(ticket: Ticket): Sample | undefined {
    const { seats, seatsTaken, waiting } = this.load;
    if (seatsTaken >= seats || waiting === 0) this.round ??= new Round(this.scaleMs);
    const { round } = this;
    if (round === undefined || round.sent === ROUND_SIZE) return undefined;
    round.sent++;
    round.lastSentAt = ticket.seatedAt;
    round.running.add(ticket);
    return round;
  }

  /** Gives how many times slower the round was, or 1 if it was not clearly slower. Undefined while it goes on. */
  endRound(now: number): number | undefined {
    const { round, load, calm, baseline } = this;
    if (round === undefined || !this.isOver(round, now)) return undefined;
    for (const ticket of round.running) round.add(ticket, now - ticket.seatedAt, false);
    this.round = undefined;
    if (round.answered === 0) return round.refused > 0 ? Number.POSITIVE_INFINITY : undefined;

    const arrivalsPerMs = (load.arrivals - this.arrivalsAtStart) / (now - this.startedAt);
    if (baseline.length === 0 && calm && arrivalsPerMs > SURGE * calm.arrivalsPerMs)
      baseline.push(calm.logLatency);
    const change = baseline.length > 0 ? difference(round.cost, meanOf(baseline)) : undefined;
    baseline.push(round.cost);
    return change && change.value > CLEARLY_SLOWER && isSignificant(change)
      ? Math.exp(change.value)
      : 1;
  }

  private isOver({ sent, running, lastSentAt }: Round, now: number): boolean {
    if (sent < ROUND_SIZE) return false;
    // One that has lost its seat without a duration will never give one.
    for (const ticket of running) if (ticket.link === undefined) running.delete(ticket);
    return (
      running.size === 0 ||
      (running.size <= STRAGGLERS && now - lastSentAt >= this.load.latency.meanMs)
    );
  }
}

function meanOf(estimates: readonly Estimate[]): Estimate {
  const mean = (of: keyof Estimate): number =>
    estimates.reduce((sum, each) => sum + each[of], 0) / estimates.length;
  return { value: mean('value'), variance: mean('variance') / estimates.length };
}
