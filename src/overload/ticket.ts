// One request's place in a fair queue, from its arrival to the end of its work.

import type { Link } from '../core/linked-list.ts';
import type { ShedCause } from '../core/queue-events.ts';

export const PRIORITIES = ['high', 'normal', 'low'] as const;

export type Priority = (typeof PRIORITIES)[number];

/** What the end of a request says about the upstream. */
export type Ending =
  /** It was answered, so its duration is the upstream's latency. */
  | 'answered'
  /** The upstream timed out, or answered 429 or 503. */
  | 'overloaded'
  /** It says nothing, as when the upstream could not be reached. */
  | 'unknown';

/** What a request's duration counts towards. */
export interface Measurement {
  add(ticket: Ticket, durationMs: number, isRefused: boolean): void;
}

export class Ticket {
  state: 'new' | 'waiting' | 'seated' | 'shed' | 'over' = 'new';
  cause: ShedCause | undefined = undefined;
  /** Called when a ticket that had to wait is seated or shed. It must not call the queue. */
  onTurn: (() => void) | undefined = undefined;
  arrivedAt = 0;
  seatedAt = 0;

  // The rest belongs to the queue and its controller.
  /** Its place among all that wait, or all that are seated. */
  link: Link<Ticket> | undefined = undefined;
  linkInFlow: Link<Ticket> | undefined = undefined;
  /** How many seats were taken once it had its own. */
  seatsTaken = 0;
  /** Whether its key was one of those that overload the upstream. */
  isHeavy = false;
  measurement: Measurement | undefined = undefined;

  constructor(
    readonly key: string,
    readonly weight: number,
    readonly priority: Priority,
  ) {}
}
