// Logs what a store's own memory reports: that a table of keys is full, or that the clock has jumped.

import { type ClockJump, MILLISECOND } from '../core/clock.ts';
import type { Limit } from '../core/limit.ts';
import type { Store } from '../core/store.ts';
import type { StoreCount, StoreListener } from '../core/store-events.ts';
import { isMonitored } from '../core/store-roles.ts';
import { type Logger, LogThrottle } from './log.ts';

const MESSAGES: Partial<Record<StoreCount, string>> = {
  evicted: 'the table of keys is full, so some usage is only estimated: raise maxKeys',
  overflowed: 'the table of keys is full, and new keys are refused: raise maxKeys',
};

export class StoreLog implements Partial<StoreListener> {
  private readonly throttle = new LogThrottle();

  constructor(
    store: Store,
    private readonly log: Logger,
  ) {
    if (isMonitored(store)) store.events.listeners.add(this);
  }

  counted(what: StoreCount, { name }: Limit): void {
    const message = MESSAGES[what];
    if (message)
      this.throttle.note(`${what} ${name}`, (count) =>
        this.log.warn({ limit: name, count }, message),
      );
  }

  clockJumped({ from, to }: ClockJump): void {
    const byMs = Math.round((to - from) / MILLISECOND);
    this.log.warn({ byMs }, "the system's clock has jumped, and limits follow it");
  }

  close(): void {
    this.throttle.close();
  }
}
