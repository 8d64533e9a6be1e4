import { writeSync } from 'node:fs';
import { hostname } from 'node:os';

const STDOUT = 1;
const MAX_BACKLOG_BYTES = 2 ** 20;
// PIPE_BUF. Workers share one pipe, and a longer write could be mixed with another's.
const MAX_BATCH_BYTES = process.platform === 'linux' ? 4096 : 512;
const MAX_HELD_BYTES = 2 ** 15;
const RETRY_MS = 100;
const EXIT_POLL_MS = 5;
const EXIT_PATIENCE_MS = 2000;

/** What became of an attempt to write. A `busy` output may take more later. */
type WriteResult = 'written' | 'busy' | 'failed';

/** Whole lines that go out in one write. */
interface Batch {
  text: string;
  bytes: number;
  lines: number;
}

/**
 * Standard output, which never holds up the process: what it will not take is dropped and counted.
 * pino's own destination retries for ever, and its queue has no bound.
 */
class LogOutput {
  dropped = 0;
  private reported = 0;
  private backlog: Batch[] = [];
  private backlogBytes = 0;
  /** The end of a batch that went out in part. It goes first, so that no line is torn. */
  private rest: Buffer | undefined = undefined;
  private retry: NodeJS.Timeout | undefined = undefined;
  private hasWrittenThisTurn = false;
  private waitsForExit = false;

  /** The first line in a turn of the event loop goes out at once. The rest share their writes. */
  write(line: string): void {
    this.enqueue(line);
    if (!this.hasWrittenThisTurn) this.beginTurn();
    else if (this.backlogBytes >= MAX_HELD_BYTES) this.flushOrRetry();
  }

  private beginTurn(): void {
    this.flushOrRetry();
    this.hasWrittenThisTurn = true;
    setImmediate(() => {
      this.hasWrittenThisTurn = false;
      if (this.backlog.length > 0) this.flushOrRetry();
    });
    if (!this.waitsForExit) process.once('exit', () => this.flushAtExit());
    this.waitsForExit = true;
  }

  private enqueue(line: string): void {
    const bytes = Buffer.byteLength(line);
    if (this.backlogBytes + bytes > MAX_BACKLOG_BYTES) {
      this.dropped++;
      return;
    }
    this.backlogBytes += bytes;
    const last = this.backlog.at(-1);
    if (last === undefined || last.bytes + bytes > MAX_BATCH_BYTES) {
      this.backlog.push({ text: line, bytes, lines: 1 });
    } else {
      last.text += line;
      last.bytes += bytes;
      last.lines++;
    }
  }

  private flushOrRetry(): void {
    if (this.flush() === 'written' || this.retry) return;
    this.retry = setTimeout(() => {
      this.retry = undefined;
      this.flushOrRetry();
    }, RETRY_MS).unref();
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
      this.finishBatch();
      for (let batch = this.backlog[0]; batch; batch = this.backlog[0]) {
        this.beginBatch(Buffer.from(batch.text));
        this.backlog.shift();
        this.backlogBytes -= batch.bytes;
        this.finishBatch();
      }
      if (this.dropped > this.reported) this.beginBatch(lossLine(this.dropped - this.reported));
      this.reported = this.dropped;
      this.finishBatch();
      return 'written';
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'EAGAIN') return 'busy';
      for (const { lines } of this.backlog) this.dropped += lines;
      this.backlog = [];
      this.backlogBytes = 0;
      return 'failed';
    }
  }

  private beginBatch(bytes: Buffer): void {
    const written = writeSync(STDOUT, bytes);
    this.rest = written < bytes.length ? bytes.subarray(written) : undefined;
  }

  private finishBatch(): void {
    while (this.rest) this.beginBatch(this.rest);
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
