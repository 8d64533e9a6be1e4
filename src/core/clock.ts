/** Gives the time in whole microseconds since the Unix epoch, and never runs backwards. */
export type Clock = () => number;

export const MILLISECOND = 1000;
export const SECOND = 1000 * MILLISECOND;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

// The global is a getter, too slow to go through for each decision.
const { performance } = globalThis;
const anchor = { originMs: performance.timeOrigin, checkAtMs: 0 };

/** Monotonic time. It catches up with a wall clock that jumps ahead, as it does after a suspend. */
export const systemClock: Clock = () => {
  const uptimeMs = performance.now();
  if (uptimeMs >= anchor.checkAtMs) followWallClock();
  return Math.floor((anchor.originMs + uptimeMs) * 1000);
};

function followWallClock(): void {
  anchor.originMs = Math.max(anchor.originMs, Date.now() - performance.now());
  anchor.checkAtMs = performance.now() + 1000;
}

/** Turns a caller's clock, which may step back, into one that holds still instead. */
export function clockFrom(epochMilliseconds: () => number): Clock {
  let latest = Number.NEGATIVE_INFINITY;
  return () => {
    latest = Math.max(latest, toMicroseconds(epochMilliseconds()));
    return latest;
  };
}

export function toMicroseconds(epochMilliseconds: number): number {
  const microseconds = Math.round(epochMilliseconds * MILLISECOND);
  if (!Number.isSafeInteger(microseconds)) {
    throw new RangeError(
      `a time must be in milliseconds since the Unix epoch, but got ${epochMilliseconds}`,
    );
  }
  return microseconds;
}
