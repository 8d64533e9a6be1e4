// A decision log has no duration for a request that the gateway did not serve. If a replay serves
// it, it must still hold its seat for a while, or a flood would seem to cost nothing.

import { MovingLatency } from '../../overload/latency.ts';
import { Entry } from './input/entry.ts';

const MOST_KEYS = 100_000;

function wasServed({ record }: Entry): boolean {
  if (record === undefined) return true;
  return !record.cause && !record.queues?.some(({ result }) => result === 'left');
}

export class Durations {
  private readonly latestByKey = new Map<string, number>();
  private readonly all = new MovingLatency();

  /** The entry, or if it was not served, a copy that is answered as fast as its key's latest was. */
  asServed(entry: Entry, key: string): Entry {
    const { latestByKey, all } = this;
    if (!wasServed(entry))
      return Object.assign(new Entry(entry.time), entry, {
        status: 0,
        durationMs: latestByKey.get(key) ?? all.meanMs,
      });
    if (entry.record) {
      if (latestByKey.size >= MOST_KEYS) latestByKey.clear();
      latestByKey.set(key, entry.durationMs);
      all.add(entry.durationMs);
    }
    return entry;
  }
}
