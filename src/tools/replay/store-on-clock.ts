import { MILLISECOND } from '../../core/clock.ts';
import { MemoryStore } from '../../stores/memory/memory-store.ts';
import type { LogClock } from './log-clock.ts';

export function storeOn(clock: LogClock, maxKeys: number): MemoryStore {
  const store = new MemoryStore(maxKeys);
  store.useClock(() => clock.now() * MILLISECOND);
  return store;
}
