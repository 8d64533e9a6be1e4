// Keeps one table's usage true when the system's clock is set. Nobody can tell a mistake from a
// correction, so the store follows every jump, and for a day keeps what it needs to undo one.

import { Meter } from '../../algorithms/meter.ts';
import { type ClockJump, DAY, MINUTE } from '../../core/clock.ts';
import type { Usage } from '../../core/limit.ts';
import type { EvictedUsage } from './evicted-usage.ts';
import type { KeyTable } from './key-table.ts';

const IN_DOUBT_FOR = DAY;
const MOST_ORIGINALS = 100_000;

/** A key's usage before its first request after a jump, and how much of it the jump left. */
export interface Original {
  readonly usage: Meter;
  readonly usedAfterJump: number;
}

/** Whether a jump is large and recent, so that what seems to have expired should not be deleted yet. */
export function isInDoubt(jump: ClockJump | undefined, now: number): jump is ClockJump {
  return jump !== undefined && Math.abs(lengthOf(jump)) > MINUTE && now < jump.to + IN_DOUBT_FOR;
}

/** Whether a jump undoes the one in doubt, or takes its place. */
export const supersedes = (jump: ClockJump, doubted: ClockJump | undefined): boolean =>
  isInDoubt(jump, jump.to) &&
  (!isInDoubt(doubted, jump.to) || dwarfs(jump, doubted) || undoes(jump, doubted));

/** Whether a jump still matters after a stop, which the clock shows as a jump too. */
export const outlasts = (jump: ClockJump, stop: ClockJump): boolean =>
  !dwarfs(stop, jump) && (isInDoubt(jump, stop.to) || undoes(stop, jump));

export class ClockJumps {
  doubted: ClockJump | undefined = undefined;
  readonly originals = new Map<string, Original>();
  /** The keys that gained or lost an original. Whoever saves those empties it. */
  readonly unsaved = new Set<string>();
  /** Where the clock last landed. Usage from the future is dated to then. */
  private landedAt = 0;

  constructor(
    private readonly entries: KeyTable,
    private readonly evicted: EvictedUsage,
    private readonly scratch: Meter,
    private readonly maxKeys: number,
  ) {}

  note(jump: ClockJump): void {
    this.expire(jump.from);
    const { doubted, evicted } = this;
    const isUndoing = doubted !== undefined && undoes(jump, doubted);
    this.landedAt = jump.to;
    if (isUndoing || jump.to < jump.from) evicted.move(this.scratch.limit, jump);
    if (isUndoing) {
      for (const [key, original] of this.originals) this.restore(key, original, jump.to);
      this.settle(true);
    } else if (supersedes(jump, doubted)) {
      this.doubt(jump);
    }
  }

  /** Puts a jump in doubt. One from an earlier run comes with the originals that were saved then. */
  doubt(jump: ClockJump, originals: Iterable<[string, Original]> = []): void {
    this.settle(false);
    this.doubted = jump;
    this.landedAt = jump.to;
    if (jump.to > jump.from) this.evicted.putAside(jump.from);
    for (const [key, original] of originals) this.originals.set(key, original);
  }

  /** Takes a key's usage as it is stored, or that of a new key, before a request changes it. */
  beforeUse(key: string, usage: Meter, now: number): void {
    const { originals, doubted } = this;
    const mayBeLost = doubted && (doubted.to < doubted.from || usage.at <= doubted.from);
    const hasRoom = originals.size < Math.min(this.maxKeys, MOST_ORIGINALS);
    if (mayBeLost && hasRoom && !originals.has(key)) {
      const afterJump = this.dated(copyOf(usage), now);
      afterJump.catchUp(usage.limit, now);
      originals.set(key, { usage: copyOf(usage), usedAfterJump: afterJump.used });
      this.unsaved.add(key);
    }
    if (usage.at > now) this.replace(key, this.dated(usage, now));
  }

  /** Whether a sweep must leave a key alone. Once no jump is in doubt, it mends a date in the future. */
  spares(place: number, usage: Meter, now: number): boolean {
    this.expire(now);
    const { doubted } = this;
    if (doubted) return usage.at > now || (usage.at <= doubted.from && doubted.from < doubted.to);
    if (usage.at <= now) return false;
    this.replace(this.entries.keyAt(place), this.dated(usage, now));
    return true;
  }

  forget(key: string): void {
    if (this.originals.delete(key)) this.unsaved.add(key);
  }

  expire(now: number): void {
    if (this.doubted && !isInDoubt(this.doubted, now)) this.settle(false);
  }

  private settle(isClockBack: boolean): void {
    this.doubted = undefined;
    this.originals.clear();
    this.unsaved.clear();
    this.evicted.settle(isClockBack);
  }

  /** The key gets what it had before the jump, less what it has spent since. */
  private restore(key: string, { usage, usedAfterJump }: Original, now: number): void {
    const { entries, scratch } = this;
    const place = entries.find(key);
    if (place === undefined) return;
    entries.read(place, scratch);
    this.dated(usage, now).catchUp(scratch.limit, now);
    usage.adjust(Math.max(0, scratch.used - usedAfterJump), undefined);
    this.replace(key, usage);
  }

  /** Usage from the future stays spent, and starts to come back from when the clock was set. */
  dated(usage: Meter, now: number): Meter {
    if (usage.at <= now) return usage;
    const at = Math.min(now, this.landedAt);
    usage.at = at;
    if (usage.log) {
      const { first, times, totals } = usage.log;
      const kept = times.slice(first).filter((time) => time < at);
      const keptTotals = totals.slice(first, first + kept.length + 1);
      usage.log = {
        first: 0,
        times: [...kept, at],
        totals: [...keptTotals, totals.at(-1) as number],
      };
    }
    return usage;
  }

  private replace(key: string, usage: Usage): void {
    this.entries.write(this.entries.find(key) as number, usage);
    this.entries.watcher?.replaced(key);
  }
}

const lengthOf = ({ from, to }: ClockJump): number => to - from;

const dwarfs = (jump: ClockJump, other: ClockJump): boolean =>
  Math.abs(lengthOf(jump)) > 2 * Math.abs(lengthOf(other));

/** It goes the other way, about as far. One that goes ahead must get to where the first one left. */
function undoes(jump: ClockJump, first: ClockJump): boolean {
  const isOpposite = lengthOf(jump) * lengthOf(first) < 0;
  const overshoots = jump.to < jump.from && !dwarfs(jump, first);
  return isOpposite && !dwarfs(first, jump) && (overshoots || jump.to >= first.from - MINUTE);
}

function copyOf({ limit, at, used, carry, excess, log }: Usage): Meter {
  return Object.assign(new Meter(limit), {
    at,
    used,
    carry,
    excess,
    log: log && structuredClone(log),
  });
}
