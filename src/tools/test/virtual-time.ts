// Runs an exchange's own code on a clock that jumps from one event to the next.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { LogClock } from '../replay/log-clock.ts';

class VirtualTimer {
  isStopped = false;

  constructor(
    clock: LogClock,
    run: () => void,
    ms: number,
    private readonly repeats: boolean,
  ) {
    const fire = (): void => {
      if (this.isStopped) return;
      if (repeats) clock.after(ms, fire);
      run();
    };
    clock.after(ms, fire);
  }

  /** No request waits for such a timeout. It is a store's sweep, which a month would run millions of times. */
  unref(): this {
    this.isStopped ||= !this.repeats;
    return this;
  }
}

export class VirtualTime {
  readonly clock = new LogClock();
  private readonly realWork = new Set<Promise<unknown>>();

  constructor(start: number) {
    this.clock.advanceTo(start);
  }

  /**
   * Replaces the process's clocks and timers meanwhile, as fake timers do. Passing a clock to all
   * that a request touches would slow down and clutter the path of every real one.
   */
  async during<Value>(work: () => Promise<Value>): Promise<Value> {
    const { clock } = this;
    const real = { setTimeout, setInterval, clearTimeout, clearInterval };
    const [dateNow, performanceNow, start] = [Date.now, performance.now, clock.now()];
    const timerOf =
      (repeats: boolean) =>
      (run: (...values: unknown[]) => void, ms = 0, ...values: unknown[]): VirtualTimer =>
        new VirtualTimer(clock, () => run(...values), ms, repeats);
    const clear = (timer: VirtualTimer | NodeJS.Timeout | undefined): void => {
      if (timer instanceof VirtualTimer) timer.isStopped = true;
      else real.clearTimeout(timer);
    };
    Object.assign(globalThis, {
      setTimeout: timerOf(false),
      setInterval: timerOf(true),
      clearTimeout: clear,
      clearInterval: clear,
    });
    Date.now = () => clock.now();
    performance.now = () => clock.now() - start;
    try {
      return await work();
    } finally {
      Object.assign(globalThis, real);
      [Date.now, performance.now] = [dateNow, performanceNow];
    }
  }

  /** Time stands still for work that takes turns of the event loop, such as reading a body. */
  async standStillFor<Value>(work: Promise<Value>): Promise<Value> {
    this.realWork.add(work);
    try {
      return await work;
    } finally {
      this.realWork.delete(work);
    }
  }

  async advanceTo(time: number): Promise<void> {
    do await this.untilIdle();
    while (this.clock.runNext(time));
    this.clock.advanceTo(time);
  }

  /** Goes on until `isDone`, or until nothing more is due. */
  async advanceUntil(isDone: () => boolean): Promise<void> {
    do await this.untilIdle();
    while (!isDone() && this.clock.runNext(Number.MAX_VALUE));
  }

  private async untilIdle(): Promise<void> {
    for (await nextTurn(); this.realWork.size > 0; await nextTurn())
      await Promise.allSettled(this.realWork);
  }
}
