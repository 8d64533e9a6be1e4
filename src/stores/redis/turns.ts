/**
 * Runs steps one at a time, and lets the promises that each one settles run before the next. So the
 * callers of one batch send Redis their next while a second batch's reply is still being read.
 */
export class Turns {
  private readonly steps: (() => void)[] = [];
  private readonly between: () => void;
  private running = false;
  // A tick that is queued from a microtask waits for all the other microtasks.
  private readonly afterPromises = (): void => process.nextTick(this.runNext);
  private readonly runNext = (): void => {
    this.between();
    const step = this.steps.shift();
    this.running = step !== undefined;
    if (step === undefined) return;
    try {
      step();
    } finally {
      SETTLED.then(this.afterPromises);
    }
  };

  /** `between` runs after each step's promises. */
  constructor(between: () => void) {
    this.between = between;
  }

  add(step: () => void): void {
    this.steps.push(step);
    if (!this.running) this.runNext();
  }
}

const SETTLED = Promise.resolve();
