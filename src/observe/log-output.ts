import { writeSync } from 'node:fs';
import { hostname } from 'node:os';

const STDOUT = 1;
const MAX_BACKLOG_BYTES = 2 ** 20;
const RETRY_MS = 100;
const EXIT_POLL_MS = 5;
const EXIT_PATIENCE_MS = 2000;

/** What became of an attempt to write. A `busy` output may take more later. */
type WriteResult = 'written' | 'busy' | 'failed';

/**
 * Standard output, which never holds up the process: what it will not take is dropped and counted.
 * pino's own destination retries for ever, and its queue has no bound.
 */
class LogOutput {
  dropped = 0;
  private reported = 0;
  private backlog: Buffer[] = [];
  private backlogBytes = 0;
  /** The end of a line that went out in part. It goes first, so that no line is torn. */
  private rest: Buffer | undefined = undefined;
  private retry: NodeJS.Timeout | undefined = undefined;
  private waitsForExit = false;

  write(text: string): void {
    const line = Buffer.from(text);
    if (this.backlogBytes + line.length > MAX_BACKLOG_BYTES) {
      this.dropped++;
    } else {
      this.backlog.push(line);
      this.backlogBytes += line.length;
    }
    this.flushOrRetry();
  }

  private flushOrRetry(): void {
    if (this.flush() === 'written' || this.retry) return;
    this.retry = setTimeout(() => {
      this.retry = undefined;
      this.flushOrRetry();
    }, RETRY_MS).unref();
    if (!this.waitsForExit) process.once('exit', () => this.flushAtExit());
    this.waitsForExit = true;
  }

  /** Waits for a slow reader, but not for one that has stopped. */
  private flushAtExit(): void {
    const sleeper = new Int32Array(new SharedArrayBuffer(4));
    for (let idleMs = 0; idleMs < EXIT_PATIENCE_MS; idleMs += EXIT_POLL_MS) {
      const waiting = this.backlogBytes;
      if (this.flush() !== 'busy') return;
      if (this.backlogBytes < waiting) idleMs = 0;
      Atomics.wait(sleeper, 0, 0, EXIT_POLL_MS);
    }
  }

  private flush(): WriteResult {
    try {
      stopBlocking();
      this.finishLine();
      for (let line = this.backlog[0]; line; line = this.backlog[0]) {
        this.beginLine(line);
        this.backlog.shift();
        this.backlogBytes -= line.length;
        this.finishLine();
      }
      if (this.dropped > this.reported) this.beginLine(lossLine(this.dropped - this.reported));
      this.reported = this.dropped;
      this.finishLine();
      return 'written';
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return 'busy';
      this.dropped += this.backlog.length;
      this.backlog = [];
      this.backlogBytes = 0;
      return 'failed';
    }
  }

  private beginLine(line: Buffer): void {
    const written = writeSync(STDOUT, line);
    this.rest = written < line.length ? line.subarray(written) : undefined;
  }

  private finishLine(): void {
    while (this.rest) this.beginLine(this.rest);
  }
}

/** Workers share the pipe's mode, and each that starts or ends sets it back to blocking. */
function stopBlocking(): void {
  const { _handle } = process.stdout as { _handle?: { setBlocking?(blocking: boolean): void } };
  _handle?.setBlocking?.(false);
}

function lossLine(count: number): Buffer {
  const origin = { time: new Date().toISOString(), pid: process.pid, hostname: hostname() };
  const msg = 'dropped log lines that standard output would not take';
  return Buffer.from(`${JSON.stringify({ level: 'error', ...origin, count, msg })}\n`);
}

export const logOutput = new LogOutput();
