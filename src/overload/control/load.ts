import type { MovingLatency } from '../latency.ts';

/** What a controller sees of its queue. */
export interface Load {
  readonly seats: number;
  readonly seatsTaken: number;
  readonly waiting: number;
  /** How many requests have ever arrived. */
  readonly arrivals: number;
  /** When a request was last turned away. */
  readonly shedAt: number;
  readonly latency: MovingLatency;
}
