import type { Call } from './call.ts';
import type { ServerLimit } from './server-limit.ts';
import type { Flight } from './server-quota.ts';

/** One call's standing in its lane, through all its attempts. */
export interface Ticket {
  readonly call: Call;
  /** Its place in the order, which its retries keep. */
  readonly order: number;
  /** The limit that it is taken to fall under. */
  limit: ServerLimit;
  /** Of its latest attempt. */
  flight: Flight | undefined;
  /** Frees the slot of its latest attempt, if it took one. Only the first call counts. */
  free: (() => void) | undefined;
}
