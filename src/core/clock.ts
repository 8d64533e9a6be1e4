/** Gives the time in whole microseconds since the Unix epoch. Only a `wallClock` ever steps back. */
export type Clock = () => number;

/** The system's clock was set, or the machine slept. Both times are in epoch microseconds. */
export interface ClockJump {
  readonly from: number;
  readonly to: number;
}

export const MILLISECOND = 1000;
export const SECOND = 1000 * MILLISECOND;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

// For code that works in the milliseconds of `Date`.
export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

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
 * The system's time, for measuring how long things take. When the system's clock or fake timers are
 * set back, this goes on from where it was.
 */
function steadyClock(): Clock {
  const state = { latest: Number.NEGATIVE_INFINITY, lead: 0 };
  return () => {
    const now = timeNow() + state.lead;
    if (now >= state.latest) state.latest = now;
    else state.lead += state.latest - now;
    return state.latest;
  };
}

export const systemClock: Clock = /* @__PURE__ */ steadyClock();

// A smaller step back is not followed, and a smaller step ahead is not worth telling of.
const LEAST_JUMP_MS = 1000;
const COMPARE_EVERY_MS = 1000;

/**
 * The system's date and time. It runs on the monotonic clock, and within a second follows the
 * system's when that is set, either way. It calls `onJump` before it first gives the new time.
 */
export function wallClock(onJump: (jump: ClockJump) => void): Clock {
  const state = {
    originMs: 0,
    compareAtMs: 0,
    latest: 0,
    dateNow: source.dateNow,
    performance: source.performance,
  };

  function compare(): number {
    if (Date.now !== source.dateNow) changeSource();
    const { performance, isFake, dateNow } = source;
    const dateMs = Date.now();
    const uptimeMs = performance.now();
    const isSameSource = !isFake && state.dateNow === dateNow && state.compareAtMs > 0;
    const expectedMs = isSameSource ? state.originMs + uptimeMs : state.latest / MILLISECOND;
    // Fake timers make time pass by jumping ahead, so only their steps back are jumps.
    const isJump =
      expectedMs - dateMs > (isFake ? 0 : LEAST_JUMP_MS) ||
      (isSameSource && dateMs - expectedMs > LEAST_JUMP_MS);
    const nowMs = isJump ? dateMs : Math.max(dateMs, expectedMs);
    state.dateNow = dateNow;
    state.performance = performance;
    state.originMs = nowMs - uptimeMs;
    state.compareAtMs = isFake ? Number.NEGATIVE_INFINITY : uptimeMs + COMPARE_EVERY_MS;
    const now = Math.max(
      isJump ? Number.NEGATIVE_INFINITY : state.latest,
      Math.floor(nowMs * MILLISECOND),
    );
    state.latest = now;
    if (isJump) onJump({ from: Math.round(expectedMs * MILLISECOND), to: now });
    return now;
  }

  return () => {
    if (Date.now !== state.dateNow) return compare();
    const uptimeMs = state.performance.now();
    if (uptimeMs >= state.compareAtMs) return compare();
    const now = Math.floor((state.originMs + uptimeMs) * MILLISECOND);
    if (now > state.latest) state.latest = now;
    return state.latest;
  };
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
