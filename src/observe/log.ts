import { type Logger, pino } from 'pino';
import { logOutput } from './log-output.ts';

export type { Logger };

export const LOG_LEVELS = ['info', 'warn', 'error', 'silent'] as const;

/** JSON lines on standard output. */
export function createLogger(level: string): Logger {
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    logOutput,
  );
}

const SUMMARY_INTERVAL_MS = 10_000;

interface Tally {
  count: number;
  readonly write: (count: number) => void;
}

/** Logs the first event of a kind at once, and then one line every 10 s that counts the rest. */
export class LogThrottle {
  private readonly tallies = new Map<string, Tally>();
  private readonly timer = setInterval(() => this.flush(), SUMMARY_INTERVAL_MS).unref();

  /** Counts an event if its kind is being tallied. Otherwise the caller should `begin` that. */
  counted(kind: string): boolean {
    const tally = this.tallies.get(kind);
    if (tally) tally.count++;
    return tally !== undefined;
  }

  /** A kind must never come from a caller, or there would be no bound on their number. */
  begin(kind: string, write: (count: number, first: boolean) => void): void {
    this.tallies.set(kind, { count: 0, write: (count) => write(count, false) });
    write(1, true);
  }

  close(): void {
    clearInterval(this.timer);
    this.flush();
  }

  private flush(): void {
    for (const [kind, tally] of this.tallies) {
      if (tally.count === 0) this.tallies.delete(kind);
      else tally.write(tally.count);
      tally.count = 0;
    }
  }
}
