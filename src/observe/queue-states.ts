// Joins the states of fair queues that share a limit and an upstream: those of a node's workers,
// or of several middlewares on one registry.

import type { KeyShare, QueueState } from '../core/queue-events.ts';

const KEYS_SHOWN = 10;

export interface NamedQueueState extends QueueState {
  readonly limit: string;
  readonly upstream: string;
}

export const queueId = (limit: string, upstream: string): string =>
  JSON.stringify([limit, upstream]);

/** Gives one state for each limit and upstream. */
export function joinedQueues(states: readonly NamedQueueState[]): NamedQueueState[] {
  const groups = new Map<string, NamedQueueState[]>();
  for (const state of states) {
    const id = queueId(state.limit, state.upstream);
    groups.set(id, [...(groups.get(id) ?? []), state]);
  }
  return [...groups.values()].map(joinedState);
}

/** A busier queue counts for more in a mean. */
const loadOf = ({ seatsTaken }: QueueState): number => Math.max(1, seatsTaken);

function joinedState(parts: readonly NamedQueueState[]): NamedQueueState {
  const sum = (read: (state: QueueState) => number): number =>
    parts.reduce((total, part) => total + read(part), 0);
  const load = sum(loadOf);
  // A queue that has been idle has no shares, and must not dilute those of the others.
  const keyedLoad = sum((part) => (part.heaviest.length > 0 ? loadOf(part) : 0));
  const keys = new Map<string, KeyShare>();
  for (const part of parts) {
    for (const each of part.heaviest) {
      const { share = 0, seats = 0, waiting = 0 } = keys.get(each.key) ?? {};
      keys.set(each.key, {
        ...each,
        share: share + each.share * (loadOf(part) / keyedLoad),
        seats: seats + each.seats,
        waiting: waiting + each.waiting,
      });
    }
  }
  const busiest = parts.reduce((one, other) => (loadOf(other) > loadOf(one) ? other : one));
  return {
    ...busiest,
    seats: sum(({ seats }) => seats),
    seatsTaken: sum(({ seatsTaken }) => seatsTaken),
    waiting: sum(({ waiting }) => waiting),
    maxWaitMs: Math.max(...parts.map(({ maxWaitMs }) => maxWaitMs)),
    latencyMs: sum((part) => part.latencyMs * (loadOf(part) / load)),
    heaviest: [...keys.values()].sort((a, b) => b.share - a.share).slice(0, KEYS_SHOWN),
  };
}
