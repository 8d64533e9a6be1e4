import type { ServerResponse } from 'node:http';
import { sleep } from '../core/sleep.ts';

/** Holds queued requests until their time. */
export class WaitingRoom {
  size = 0;

  /** Tells whether the caller is still there afterwards. One who hangs up leaves at once. */
  async hold(response: ServerResponse, delayMs: number): Promise<boolean> {
    const hangUp = new AbortController();
    const abort = (): void => hangUp.abort();
    response.once('close', abort);
    this.size++;
    try {
      await sleep(delayMs, hangUp.signal);
      return true;
    } catch {
      return false;
    } finally {
      this.size--;
      response.off('close', abort);
    }
  }
}
