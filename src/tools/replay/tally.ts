import { type Client, Clients, type Registry } from './clients.ts';
import { type Fate, Timeline, type TimelineData } from './load.ts';

export interface Totals {
  readonly requests: number;
  /** Those that were delayed too. */
  readonly allowed: number;
  readonly delayed: number;
  readonly refused: number;
  readonly longestDelayMs: number;
  /** Of the requests that were delayed. */
  readonly meanDelayMs: number;
  readonly clients: number;
  /** Whether `clients` is an estimate, and a client's `requests` may miss those before a long pause. */
  readonly clientsEstimated: boolean;
  readonly clientsHit: number;
  /** `name` is the key as it was logged. */
  readonly hardestHit: (Client & { readonly name: string })[];
  readonly timeline: TimelineData;
}

/** What became of some requests: all of them, or those that one limit matched. */
export class Tally {
  readonly clients: Clients;
  private readonly timeline = new Timeline();
  private longestDelayMs = 0;
  private totalDelayMs = 0;

  constructor(
    registry: Registry,
    private readonly nameOf = (key: string): string => key,
  ) {
    this.clients = new Clients(registry);
  }

  add(time: number, client: string, allowed: boolean, delayMs: number): void {
    const counts = this.timeline.countsAt(time);
    if (!allowed) counts.refused++;
    else if (delayMs > 0) counts.delayed++;
    else counts.passed++;
    this.clients.note(client, !allowed, delayMs > 0);
    if (allowed) this.totalDelayMs += delayMs;
    if (delayMs > this.longestDelayMs) this.longestDelayMs = delayMs;
  }

  totals(top: number): Totals {
    const timeline = this.timeline.result();
    const sum = (fate: Fate): number => timeline[fate].reduce((total, count) => total + count, 0);
    const [passed, delayed, refused] = [sum('passed'), sum('delayed'), sum('refused')];
    return {
      requests: passed + delayed + refused,
      allowed: passed + delayed,
      delayed,
      refused,
      longestDelayMs: this.longestDelayMs,
      meanDelayMs: delayed && Math.round(this.totalDelayMs / delayed),
      clients: this.clients.count,
      clientsEstimated: this.clients.isEstimate,
      clientsHit: this.clients.hitCount,
      hardestHit: this.clients
        .list()
        .slice(0, top)
        .map((client) => ({ ...client, name: this.nameOf(client.key) })),
      timeline,
    };
  }
}
