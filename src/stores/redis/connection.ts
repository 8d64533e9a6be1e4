import { performance } from 'node:perf_hooks';
import type { Redis } from 'ioredis';
import { ScriptCommand } from './script-command.ts';
import type { Script } from './scripts.ts';
import { Watchdog } from './watchdog.ts';

/** One script call, and whoever waits for it. Times are on `performance.now()`. */
export interface Call {
  readonly script: Script;
  readonly keys: readonly string[];
  readonly input: Buffer;
  readonly sentAt: number;
  /** When `expire` is next wanted. */
  readonly dueAt: number;
  /** Stops waiting for what is due by then. The call may still run. */
  expire(now: number): void;
  onReply(reply: unknown): void;
  /** Redis answered with an error. */
  onRefused(error: Error): void;
}

export interface ConnectionListener {
  answered(elapsedMs: number): void;
  broke(cause: Error): void;
  lagChanged(): void;
}

/** Runs scripts on one Redis, and notices when nothing comes back. A call is never sent twice. */
export class Connection {
  private readonly client: Redis;
  private readonly timeoutMs: number;
  private readonly listener: ConnectionListener;
  private readonly watchdog = new Watchdog((now) => this.check(now));
  private readonly loaded = new Set<Script>();
  /** Oldest first. In a Map, answered calls would stay reachable long enough to burden the collector. */
  private readonly calls: Call[] = [];
  private heardAt = 0;
  /** Whether a call has passed the timeout while older ones were still being answered. */
  lagging = false;

  constructor(client: Redis, timeoutMs: number, listener: ConnectionListener) {
    this.client = client;
    this.timeoutMs = timeoutMs;
    this.listener = listener;
    client.on('close', () => this.loaded.clear());
  }

  get unanswered(): number {
    return this.calls.length;
  }

  /** Starts the wait for a call, which may be written a little later. */
  watch(call: Call): void {
    this.calls.push(call);
    this.watchdog.wakeBy(call.dueAt);
  }

  write(call: Call, asking: boolean): void {
    if (!this.calls.includes(call)) return;
    const { script, keys, input } = call;
    const known = this.loaded.has(script);
    if (!known) this.loaded.add(script);
    if (asking) this.client.asking().catch(() => {});
    const command = known
      ? new ScriptCommand('evalsha', script.sha, keys, input)
      : new ScriptCommand('eval', script.source, keys, input);
    this.client.sendCommand(command);
    command.promise.then(
      (reply) => this.heard(call) && call.onReply(reply),
      (error: Error) => this.failed(call, asking, error),
    );
  }

  /** Stops waiting for every call. */
  abandon(): void {
    const calls = this.calls.splice(0);
    this.lagging = false;
    this.watchdog.stop();
    for (const call of calls) call.expire(Number.POSITIVE_INFINITY);
  }

  private heard(call: Call): boolean {
    this.heardAt = performance.now();
    this.listener.answered(this.heardAt - call.sentAt);
    const index = this.calls.indexOf(call);
    if (index !== -1) this.calls.splice(index, 1);
    if (this.calls.length === 0) this.setLagging(false);
    return index !== -1;
  }

  private setLagging(lagging: boolean): void {
    if (lagging === this.lagging) return;
    this.lagging = lagging;
    this.listener.lagChanged();
  }

  private failed(call: Call, asking: boolean, error: Error): void {
    if (error.name !== 'ReplyError') {
      if (this.calls.includes(call)) this.listener.broke(new Error('the connection was lost'));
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
    const oldest = this.calls[0]?.sentAt;
    if (oldest === undefined) return;
    const silentAt = Math.max(oldest, this.heardAt) + this.timeoutMs;
    if (now >= silentAt) {
      this.listener.broke(new Error(`no answer for ${this.timeoutMs} ms`));
      return;
    }
    this.setLagging(now >= oldest + this.timeoutMs);
    this.watchdog.wakeBy(silentAt);
    for (const call of [...this.calls]) {
      if (call.dueAt <= now) call.expire(now);
      this.watchdog.wakeBy(call.dueAt);
    }
  }
}
