import { Lane } from './lane.ts';
import type { Settings } from './options.ts';
import { SharedLane, type Sharing, sharingOf } from './shared-lane.ts';

const FIRST_SWEEP = 256;

/** Lanes by name. Those that hold nothing worth knowing are dropped as new ones come. */
export class Lanes {
  private readonly byName = new Map<string, Lane>();
  private sweepAt = FIRST_SWEEP;

  private readonly shared: Sharing | undefined;

  constructor(private readonly settings: Settings) {
    this.shared = settings.store && sharingOf(settings.store, settings);
  }

  get(origin: string, key: string | undefined): Lane {
    const name = key === undefined ? origin : `${origin} ${key}`;
    return this.byName.get(name) ?? this.add(name, origin, key);
  }

  private add(name: string, origin: string, key: string | undefined): Lane {
    if (this.byName.size >= this.sweepAt) {
      const now = performance.now();
      for (const [other, lane] of this.byName)
        if (lane.isForgettable(now)) this.byName.delete(other);
      this.sweepAt = Math.max(FIRST_SWEEP, this.byName.size * 2);
    }
    const lane = new Lane(this.settings, this.shared && new SharedLane(this.shared, origin, key));
    this.byName.set(name, lane);
    return lane;
  }
}
