// What a fair queue shows of itself, for metrics and the dashboard.

/** Why a request got no seat. */
export type ShedCause =
  /** It waited for as long as any request may. */
  | 'waited-too-long'
  /** Its key has lately sent more than could be served, and has enough waiting already. */
  | 'over-share'
  /** The queue was full, and its key was the heaviest. */
  | 'queue-full';

/** How a wait ended. */
export type WaitResult = 'seated' | 'left' | ShedCause;

export interface KeyShare {
  readonly key: string;
  readonly weight: number;
  /** Its part of the upstream time that all keys have lately used, from 0 to 1. */
  readonly share: number;
  readonly seats: number;
  readonly waiting: number;
}

export interface QueueState {
  /** `fixed` under a `max` that is a number. The others are those of the controller. */
  readonly phase: 'fixed' | 'open' | 'ramp' | 'hold';
  /** This node's. */
  readonly seats: number;
  readonly seatsTaken: number;
  readonly waiting: number;
  readonly maxWaitMs: number;
  readonly latencyMs: number;
  /** The ten with the largest shares. */
  readonly heaviest: readonly KeyShare[];
}

/** The seats that one limit has for one upstream. */
export interface QueueView {
  readonly name: string;
  /** Empty in an application. */
  readonly upstream: string;
  readonly shadow: boolean;
  /** Set once its limit or its upstream is gone. */
  readonly isClosed: boolean;
  /** It goes through the keys, so it is not for a request's path. */
  state(): QueueState;
}
