import { type Client, Clients, type Registry } from './clients.ts';
import { type Fate, type Series, Timeline } from './load.ts';

export interface Totals {
  readonly requests: number;
  /** Those that were delayed too. */
  readonly allowed: number;
  readonly delayed: number;
  readonly refused: number;
  readonly longestDelayMs: number;
  readonly clients: number;
  /** Whether `clients` is an estimate, and a client's `requests` may miss those before a long pause. */
  readonly clientsEstimated: boolean;
  readonly clientsHit: number;
  readonly hardestHit: Client[];
  readonly timeline: Series;
}

/** What became of some requests: all of them, or those that one limit matched. */
export class Tally {
  readonly clients: Clients;
  private readonly timeline = new Timeline();
  private readonly counts: Record<Fate, number> = { passed: 0, delayed: 0, refused: 0 };
  private longestDelayMs = 0;

  constructor(registry: Registry) {
    this.clients = new Clients(registry);
  }

  add(time: number, client: string, allowed: boolean, delayMs: number): void {
    const fate = allowed ? (delayMs > 0 ? 'delayed' : 'passed') : 'refused';
    this.counts[fate]++;
    this.timeline.add(time, fate);
    this.clients.note(client, !allowed, delayMs > 0);
    if (delayMs > this.longestDelayMs) this.longestDelayMs = delayMs;
  }

  totals(top: number): Totals {
    const { passed, delayed, refused } = this.counts;
    return {
      requests: passed + delayed + refused,
      allowed: passed + delayed,
      delayed,
      refused,
      longestDelayMs: this.longestDelayMs,
      clients: this.clients.count,
      clientsEstimated: this.clients.isEstimate,
      clientsHit: this.clients.hitCount,
      hardestHit: this.clients.list().slice(0, top),
      timeline: this.timeline.result(),
    };
  }
}
