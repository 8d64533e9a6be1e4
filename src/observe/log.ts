// This folder tells an operator what a node is doing, through logs, metrics, top keys and recent
// refusals. Its observers hear each request's outcome and never change it. This file makes the log.

import { type DestinationStream, type Logger, pino } from 'pino';
import { logOutput } from './log-output.ts';

export type { Logger };

/** Writes JSON lines, to standard output by default. */
export function createLogger(level: string, output: DestinationStream = logOutput): Logger {
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    output,
  );
}

const SUMMARY_INTERVAL_MS = 10_000;

type Write = (count: number, first: boolean) => void;

/** Logs the first event of a kind at once, and then one line every 10 s that counts the rest. */
export class LogThrottle {
  private readonly tallies = new Map<string, { count: number; readonly write: Write }>();
  private readonly timer = setInterval(() => this.flush(), SUMMARY_INTERVAL_MS).unref();

  /** A kind must never come from a caller, or there would be no bound on their number. */
  note(kind: string, write: Write): void {
    const tally = this.tallies.get(kind);
    if (tally) {
      tally.count++;
    } else {
      this.tallies.set(kind, { count: 0, write });
      write(1, true);
    }
  }

  close(): void {
    clearInterval(this.timer);
    this.flush();
  }

  private flush(): void {
    for (const [kind, tally] of this.tallies) {
      if (tally.count === 0) this.tallies.delete(kind);
      else tally.write(tally.count, false);
      tally.count = 0;
    }
  }
}
