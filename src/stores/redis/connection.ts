import type { Redis } from 'ioredis';
import type { Script } from './scripts.ts';
import { Watchdog } from './watchdog.ts';

/** One script call, and whoever waits for it. Times are on `performance.now()`. */
export interface Call {
  readonly script: Script;
  readonly keys: readonly string[];
  readonly args: readonly (string | number | Buffer)[];
  /** When `expire` is next wanted. */
  readonly dueAt: number;
  /** Stops waiting for what is due by then. The call may still run. */
  expire(now: number): void;
  onReply(reply: unknown): void;
  /** Redis answered with an error. */
  onRefused(error: Error): void;
}

/** Runs scripts on one Redis, and notices when nothing comes back. A call is never sent twice. */
export class Connection {
  private readonly client: Redis;
  private readonly timeoutMs: number;
  private readonly onBroken: (cause: Error) => void;
  private readonly watchdog = new Watchdog((now) => this.check(now));
  private readonly loaded = new Set<Script>();
  /** When each unanswered call was sent, oldest first. */
  private readonly sentAt = new Map<Call, number>();
  private heardAt = 0;
  /** Whether a call has passed the timeout while older ones were still being answered. */
  lagging = false;

  constructor(client: Redis, timeoutMs: number, onBroken: (cause: Error) => void) {
    this.client = client;
    this.timeoutMs = timeoutMs;
    this.onBroken = onBroken;
    client.on('close', () => this.loaded.clear());
  }

  get unanswered(): number {
    return this.sentAt.size;
  }

  /** Starts the wait for a call, which may be written a little later. */
  watch(call: Call): void {
    const now = performance.now();
    this.sentAt.set(call, now);
    this.watchdog.wakeBy(Math.min(call.dueAt, now + this.timeoutMs));
  }

  write(call: Call, asking: boolean): void {
    if (!this.sentAt.has(call)) return;
    const { script, keys, args } = call;
    const known = this.loaded.has(script);
    this.loaded.add(script);
    if (asking) this.client.asking().catch(() => {});
    this.client
      .callBuffer(known ? 'evalsha' : 'eval', [
        known ? script.sha : script.source,
        keys.length,
        ...keys,
        ...args,
      ])
      .then(
        (reply) => this.heard(call) && call.onReply(reply),
        (error: Error) => this.failed(call, asking, error),
      );
  }

  /** Stops waiting for every call. */
  abandon(): void {
    const calls = [...this.sentAt.keys()];
    this.sentAt.clear();
    this.lagging = false;
    this.watchdog.stop();
    for (const call of calls) call.expire(Number.POSITIVE_INFINITY);
  }

  private heard(call: Call): boolean {
    this.heardAt = performance.now();
    const awaited = this.sentAt.delete(call);
    if (this.sentAt.size === 0) this.lagging = false;
    return awaited;
  }

  private failed(call: Call, asking: boolean, error: Error): void {
    if (error.name !== 'ReplyError') {
      if (this.sentAt.has(call)) this.onBroken(new Error('the connection was lost'));
    } else if (error.message.startsWith('NOSCRIPT')) {
      // It did not run, so this is no second charge.
      this.heardAt = performance.now();
      this.loaded.delete(call.script);
      this.write(call, asking);
    } else if (this.heard(call)) {
      call.onRefused(error);
    }
  }

  private check(now: number): void {
    const [oldest] = this.sentAt.values();
    if (oldest === undefined) return;
    const silentAt = Math.max(oldest, this.heardAt) + this.timeoutMs;
    if (now >= silentAt) {
      this.onBroken(new Error(`no answer for ${this.timeoutMs} ms`));
      return;
    }
    this.lagging = now >= oldest + this.timeoutMs;
    this.watchdog.wakeBy(silentAt);
    for (const call of [...this.sentAt.keys()]) {
      if (call.dueAt <= now) call.expire(now);
      this.watchdog.wakeBy(call.dueAt);
    }
  }
}
