// What the keys that a full table has evicted had used, in a fixed amount of memory. It may overstate
// a key's usage but never understates it, so an evicted key cannot come back with more than it had.

import type { Meter } from '../../algorithms/meter.ts';
import type { ClockJump } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import type { Window } from '../../core/windows.ts';
import { Sketch } from './sketch.ts';

const CELLS_PER_KEY = 4;
const FEWEST_CELLS = 4096;
const MOST_CELLS = 2 ** 28;

/** When a layer's usage counts. Times are in epoch microseconds. */
export interface LayerTimes {
  /** When its window began, or for buckets, when it was made. */
  start: number;
  /** When all of its usage has come back. */
  until: number;
  /** The tokens that its buckets had got back by `at`. A cell counts for what it has above this. */
  refilled: number;
  at: number;
  /** Tokens a microsecond, under the slowest plan among its keys. 0 for a window. */
  rate: number;
}

/** The usage of one window, or of the buckets that were evicted in one stretch of time. */
export interface Layer extends LayerTimes {
  readonly sketch: Sketch;
}

export interface LayerWatcher {
  raised(sketch: Sketch, cell: number): void;
  /** The layers were given other times. */
  moved(): void;
}

export class EvictedUsage {
  layers: Layer[] = [];
  watcher: LayerWatcher | undefined = undefined;
  /** The layers as they were before the clock jumped ahead, in case it comes back. */
  private setAside: Layer[] = [];
  private readonly cells: number;
  private readonly onRaised = (sketch: Sketch, cell: number): void =>
    this.watcher?.raised(sketch, cell);

  constructor(maxKeys: number) {
    this.cells = Math.min(MOST_CELLS, Math.max(FEWEST_CELLS, maxKeys * CELLS_PER_KEY));
  }

  get isEmpty(): boolean {
    return this.layers.length === 0 && this.setAside.length === 0;
  }

  /** Takes a key's usage, which has been brought up to the present. */
  remember(key: string, usage: Meter): void {
    const { limit, at, carry } = usage;
    this.dropExpired(at);
    if (limit.algorithm.refills) {
      const layer = this.bucketLayer(limit, at);
      const owed = usage.used + usage.excess - carry / limit.refillTime;
      layer.sketch.raise(key, layer.refilled + owed, this.onRaised);
      layer.until = Math.max(layer.until, at + Math.ceil(owed / layer.rate));
      return;
    }
    const { start } = layerWindow(limit, at);
    const logged = loggedBefore(usage, start);
    const [current, previous] = [usage.used + usage.excess - logged, carry + logged];
    if (current > 0) this.windowLayer(limit, at).sketch.raise(key, current, this.onRaised);
    if (previous > 0 && !limit.algorithm.resets)
      this.windowLayer(limit, start - 1).sketch.raise(key, previous, this.onRaised);
  }

  /** Gives a fresh meter the most that the key may have used. Tells whether that is anything. */
  recall(key: string, meter: Meter): boolean {
    const { limit, at } = meter;
    const { refills, keepsLog } = limit.algorithm;
    const start = refills ? Number.NEGATIVE_INFINITY : layerWindow(limit, at).start;
    let [current, previous] = [0, 0];
    for (const layer of this.layers) {
      if (layer.until <= at) continue;
      const tokens = layer.sketch.levelOf(key) - refilledBy(layer, at);
      if (layer.start >= start) current = Math.max(current, tokens);
      else previous = Math.max(previous, tokens);
    }
    if (current <= meter.used && previous === 0) return false;
    if (keepsLog) {
      // A log's times are lost, so its entries are dated as late as they can have been.
      meter.at = start - 1;
      meter.adjust(previous, undefined);
      meter.at = at;
      meter.adjust(current, undefined);
    } else {
      meter.used = Math.ceil(current);
      meter.carry = refills ? Math.floor((meter.used - current) * limit.refillTime) : previous;
    }
    return true;
  }

  dropExpired(now: number): void {
    if (this.layers.some(({ until }) => until <= now))
      this.layers = this.layers.filter(({ until }) => until > now);
  }

  /** Carries the usage over a jump of the clock, which then gives none of it back. */
  move(limit: Limit, { from, to }: ClockJump): void {
    for (const layer of this.layers) {
      if (!limit.algorithm.refills) Object.assign(layer, windowTimes(limit, to));
      else for (const time of ['start', 'until', 'at'] as const) layer[time] += to - from;
    }
    if (this.layers.length > 0) this.watcher?.moved();
  }

  /** After a restart, there may also be layers from after the jump. */
  putAside(jumpedAt: number): void {
    this.setAside = this.layers.filter(({ at }) => at <= jumpedAt).map((layer) => ({ ...layer }));
  }

  /** Ends what `putAside` began. If the clock has come back, those layers count again. */
  settle(isClockBack: boolean): void {
    const setAside = this.setAside.splice(0);
    if (!isClockBack || setAside.length === 0) return;
    const isNew = ({ sketch }: Layer): boolean => setAside.every((old) => old.sketch !== sketch);
    this.layers = [...setAside, ...this.layers.filter(isNew)];
    this.watcher?.moved();
  }

  private windowLayer(limit: Limit, time: number): Layer {
    const { start } = layerWindow(limit, time);
    return this.layers.find((layer) => layer.start === start) ?? this.add(windowTimes(limit, time));
  }

  /** Two layers take turns, so that levels stay small and one slow plan does not set the rate for ever. */
  private bucketLayer(limit: Limit, now: number): Layer {
    const rate = limit.count / limit.period;
    let layer = this.layers.at(-1);
    if (!layer || (this.layers.length === 1 && now - layer.start > limit.recoveryTime))
      layer = this.add({ start: now, until: now, refilled: 0, at: now, rate });
    layer.refilled = refilledBy(layer, now);
    layer.at = Math.max(layer.at, now);
    layer.rate = Math.min(layer.rate, rate);
    return layer;
  }

  private add(times: LayerTimes): Layer {
    const layer = { ...times, sketch: new Sketch(this.cells) };
    this.layers.push(layer);
    return layer;
  }
}

function refilledBy({ refilled, at, rate }: LayerTimes, now: number): number {
  return refilled + Math.max(0, now - at) * rate;
}

/** A layer for each customer's own month would be far too many, so it goes by the calendar month in which that ends. */
function layerWindow({ anchors, monthly, windowAt }: Limit, time: number): Window {
  return anchors && monthly ? monthly.windowAt(windowAt(time).end - 1) : windowAt(time);
}

/** Unless all tokens come back when a window ends, its usage counts in the next one too. */
function windowTimes(limit: Limit, time: number): LayerTimes {
  const { start, end } = layerWindow(limit, time);
  const until = limit.algorithm.resets ? end : end + limit.period;
  return { start, until, refilled: 0, at: start, rate: 0 };
}

function loggedBefore({ log }: Meter, time: number): number {
  if (log === undefined) return 0;
  const end = Math.max(log.first, log.times.findLastIndex((each) => each < time) + 1);
  return (log.totals[end] as number) - (log.totals[log.first] as number);
}
