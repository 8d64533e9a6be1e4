import { sleep } from '../core/sleep.ts';
import type { Caller } from './caller.ts';

/** Holds queued requests until their time. */
export class WaitingRoom {
  size = 0;

  /** Tells whether the caller is still there afterwards. One who hangs up leaves at once. */
  async hold(caller: Caller, delayMs: number): Promise<boolean> {
    const hangUp = new AbortController();
    const stopListening = caller.onGone(() => hangUp.abort());
    this.size++;
    try {
      await sleep(delayMs, hangUp.signal);
      return true;
    } catch {
      return false;
    } finally {
      this.size--;
      stopListening();
    }
  }
}
