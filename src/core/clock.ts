/** Gives the time in whole microseconds since the Unix epoch, and never runs backwards. */
export type Clock = () => number;

export const MILLISECOND = 1000;
export const SECOND = 1000 * MILLISECOND;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Where the time comes from. Fake timers replace `Date.now`, before this loads or after. */
const source = {
  dateNow: undefined as (() => number) | undefined,
  isFake: false,
  // The global is a getter, too slow to go through for each decision.
  performance: globalThis.performance,
  originMs: 0,
  checkAtMs: 0,
};

/** Real time is monotonic, and catches up with a wall clock that jumps ahead, as after a suspend. */
function timeNow(): number {
  if (Date.now !== source.dateNow) changeSource();
  if (source.isFake) return Math.floor(Date.now() * MILLISECOND);
  const uptimeMs = source.performance.now();
  if (uptimeMs >= source.checkAtMs) followWallClock();
  return Math.floor((source.originMs + uptimeMs) * MILLISECOND);
}

function changeSource(): void {
  source.dateNow = Date.now;
  source.isFake = !Function.prototype.toString.call(Date.now).includes('[native code]');
  source.performance = globalThis.performance;
  source.originMs = source.performance.timeOrigin;
  source.checkAtMs = 0;
}

function followWallClock(): void {
  const { performance } = source;
  source.originMs = Math.max(source.originMs, Date.now() - performance.now());
  source.checkAtMs = performance.now() + 1000;
}

/**
 * The system's time. When fake timers set that back, this goes on from where it was, so each store
 * has its own, and one that is new starts at the time that its test has set.
 */
export function steadyClock(): Clock {
  const state = { latest: Number.NEGATIVE_INFINITY, lead: 0 };
  return () => {
    const now = timeNow() + state.lead;
    if (now >= state.latest) state.latest = now;
    else state.lead += state.latest - now;
    return state.latest;
  };
}

export const systemClock: Clock = steadyClock();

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
