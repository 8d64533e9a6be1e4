import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 2;

export type Pause = () => Promise<void>;

/**
 * Gives a function to await between small steps of long work, which lets traffic in every 2 ms.
 * One step in each turn would fall behind when a turn serves thousands of requests.
 */
export function pace(): Pause {
  let untilMs = performance.now() + SLICE_MS;
  return async () => {
    if (performance.now() < untilMs) return;
    await nextTurn();
    untilMs = performance.now() + SLICE_MS;
  };
}
