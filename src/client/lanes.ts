import { Lane } from './lane.ts';
import type { Settings } from './options.ts';

const FIRST_SWEEP = 256;

/** Lanes by name. Those that hold nothing worth knowing are dropped as new ones come. */
export class Lanes {
  private readonly byName = new Map<string, Lane>();
  private sweepAt = FIRST_SWEEP;

  constructor(private readonly settings: Settings) {}

  get(name: string): Lane {
    return this.byName.get(name) ?? this.add(name);
  }

  private add(name: string): Lane {
    if (this.byName.size >= this.sweepAt) {
      const now = performance.now();
      for (const [other, lane] of this.byName)
        if (lane.isForgettable(now)) this.byName.delete(other);
      this.sweepAt = Math.max(FIRST_SWEEP, this.byName.size * 2);
    }
    const lane = new Lane(this.settings);
    this.byName.set(name, lane);
    return lane;
  }
}
