// Describes a fair queue at one moment.

import type { QueueState } from '../core/queue-events.ts';
import type { FairQueue } from './fair-queue.ts';
import type { Flow } from './flow.ts';

const KEYS_SHOWN = 10;
/** A key that has lately used fewer seats than this is as good as idle. */
const IDLE_SEATS = 0.001;

export function stateOf(queue: FairQueue, now: number): QueueState {
  queue.advance(now);
  const { flows, seats, seatsTaken, waiting, maxWaitMs } = queue;
  const heaviest: Flow[] = [];
  for (const flow of flows.byKey.values()) {
    flows.age(flow, now);
    if (flow.recentSeats < (heaviest[KEYS_SHOWN - 1]?.recentSeats ?? IDLE_SEATS)) continue;
    heaviest.push(flow);
    heaviest.sort((a, b) => b.recentSeats - a.recentSeats).splice(KEYS_SHOWN);
  }
  return {
    phase: queue.settings.max === undefined ? queue.controller.phase : 'fixed',
    seats,
    seatsTaken,
    waiting,
    maxWaitMs,
    latencyMs: queue.latency.meanMs,
    heaviest: heaviest.map(({ key, weight, recentSeats, seats, waiting }) => ({
      key,
      weight,
      share: recentSeats / flows.all.recentSeats,
      seats,
      waiting,
    })),
  };
}
