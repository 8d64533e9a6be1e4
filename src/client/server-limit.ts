import type { Settings } from './options.ts';
import { ServerQuota } from './server-quota.ts';

/** One of the limits that a server has shown. Times are on `performance.now()`. */
export class ServerLimit {
  readonly quota: ServerQuota;
  /** Until then, its calls are refused without being sent. */
  closedUntil = 0;
  /** The time that those refusals give. */
  retryAt = 0;
  /** Set after a refusal that did not say whose it was, and so may be true of every endpoint. */
  holdsAll = false;
  /** The call that has gone ahead of the queue, to see whether its endpoint is under this limit. */
  scout: object | undefined = undefined;

  constructor(
    /** Empty for the calls whose answers show no limit. */
    public id: string,
    settings: Settings,
  ) {
    this.quota = new ServerQuota(settings);
  }

  get takesScouts(): boolean {
    return this.id !== '' && !this.holdsAll;
  }
}
