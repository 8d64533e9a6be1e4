// Runs scripts on one Redis connection, and notices when a reply is late. It limits how much work is in
// flight, and keeps the rest in a backlog. A call never runs twice.

import { performance } from 'node:perf_hooks';
import type { Redis } from 'ioredis';
import { isRefusal } from './errors.ts';
import { ScriptCommand } from './script-command.ts';
import type { Script, ScriptRequest } from './scripts.ts';
import { Watchdog } from './watchdog.ts';

// Redis gets this much work at a time, which takes it well under the timeout. The rest waits here,
// where the wait is known to be our own doing.
const MAX_WEIGHT_IN_FLIGHT = 2048;
const LONGEST_BACKLOG_MS = 10_000;

/** One script call. It ends in exactly one of the `on` methods. Times are on `performance.now()`. */
export interface ScriptCall {
  /** About how many keys' worth of work it is. */
  readonly weight: number;
  /** Whether it is exempt from the timeout. */
  patient: boolean;
  /** When it was queued, and then when it was written. */
  since: number;
  /** The earliest deadline of those who wait for it. */
  readonly dueAt: number;
  /** Undefined if nobody wants it any more. */
  request(): ScriptRequest | undefined;
  /** Stops waiting for what is due by then. */
  expire(now: number): void;
  onReply(reply: unknown, elapsedMs: number): void;
  /** Redis answered with an error, or else the call was never written. */
  onRefused(error: Error | undefined): void;
  onLost(): void;
}

export class Connection {
  /** When the last reply came, and how long it had taken. */
  heardAt = 0;
  roundTripMs = 0;
  private readonly watchdog = new Watchdog((now) => this.check(now));
  private readonly loaded = new Set<Script>();
  /** Oldest first. In a Map, answered calls would stay reachable long enough to burden the collector. */
  private readonly written: ScriptCall[] = [];
  private readonly backlog: ScriptCall[] = [];
  private weightInFlight = 0;
  private paused = true;
  private hasWork = false;

  constructor(
    private readonly client: Redis,
    private readonly timeoutMs: number,
    private readonly onTimeout: (cause: Error) => void,
    /** Hears when it first has a call to see through, and when it has none left. */
    private readonly onWork: (hasWork: boolean) => void,
  ) {}

  /** Whether a caller is waiting. */
  get busy(): boolean {
    return this.backlog.length > 0 || this.written.some(({ patient }) => !patient);
  }

  get unanswered(): number {
    return this.written.length;
  }

  /** Calls wait for this at first. */
  resume(): void {
    this.paused = false;
    this.writeBacklog();
  }

  send(call: ScriptCall): void {
    if (this.paused || this.backlog.length > 0 || this.weightInFlight >= MAX_WEIGHT_IN_FLIGHT) {
      call.since = performance.now();
      this.backlog.push(call);
      this.noteWork();
      this.watchdog.wakeBy(Math.min(call.dueAt, call.since + this.backlogMs));
    } else {
      this.sendNow(call);
    }
  }

  /** Goes past the backlog. */
  sendNow(call: ScriptCall): void {
    const request = call.request();
    if (request === undefined) return;
    // The wait begins here, so a pause of this process before now takes nothing from it.
    call.since = performance.now();
    this.written.push(call);
    this.noteWork();
    this.weightInFlight += call.weight;
    if (!call.patient) this.watchdog.wakeBy(Math.min(call.dueAt, call.since + this.timeoutMs));
    this.write(call, request);
  }

  /** Has every caller answered without Redis. What has been written may still be answered. */
  stopWaiting(): void {
    this.paused = false;
    this.watchdog.stop();
    for (const call of [...this.written]) {
      if (!call.patient) call.expire(Number.POSITIVE_INFINITY);
      call.patient = true;
    }
    for (const call of this.backlog.splice(0)) call.onRefused(undefined);
    this.noteWork();
  }

  /** The socket has closed. */
  lose(): void {
    this.loaded.clear();
    this.weightInFlight = 0;
    for (const call of this.written.splice(0)) call.onLost();
    this.noteWork();
  }

  private noteWork(): void {
    const hasWork = this.written.length + this.backlog.length > 0;
    if (hasWork !== this.hasWork) this.onWork(hasWork);
    this.hasWork = hasWork;
  }

  private get backlogMs(): number {
    return this.paused ? this.timeoutMs : Math.max(LONGEST_BACKLOG_MS, this.timeoutMs);
  }

  private writeBacklog(): void {
    while (!this.paused && this.backlog.length > 0 && this.weightInFlight < MAX_WEIGHT_IN_FLIGHT) {
      this.sendNow(this.backlog.shift() as ScriptCall);
    }
    this.noteWork();
  }

  private write(call: ScriptCall, request: ScriptRequest): void {
    const { script, keys, input, asking } = request;
    const known = this.loaded.has(script);
    if (!known) this.loaded.add(script);
    if (asking) this.client.asking().catch(() => {});
    const command = known
      ? new ScriptCommand('evalsha', script.sha, keys, input)
      : new ScriptCommand('eval', script.source, keys, input);
    this.client.sendCommand(command);
    command.promise.then(
      (reply) => this.heard(call) && call.onReply(reply, this.roundTripMs),
      (error: Error) => this.failed(call, request, error),
    );
  }

  private heard(call: ScriptCall): boolean {
    if (!this.removeWritten(call)) return false;
    this.heardAt = performance.now();
    this.roundTripMs = this.heardAt - call.since;
    this.writeBacklog();
    return true;
  }

  private removeWritten(call: ScriptCall): boolean {
    const index = this.written.indexOf(call);
    if (index === -1) return false;
    this.written.splice(index, 1);
    this.weightInFlight -= call.weight;
    this.noteWork();
    return true;
  }

  private failed(call: ScriptCall, request: ScriptRequest, error: Error): void {
    if (!isRefusal(error)) {
      if (this.removeWritten(call)) call.onLost();
    } else if (error.message.startsWith('NOSCRIPT') && this.written.includes(call)) {
      // It did not run, so this is no second charge.
      this.loaded.delete(request.script);
      this.write(call, request);
    } else if (this.heard(call)) {
      call.onRefused(error);
    }
  }

  private check(now: number): void {
    const { timeoutMs, backlogMs } = this;
    const oldest = this.written.find(({ patient }) => !patient);
    const writtenDue = (oldest?.since ?? Number.POSITIVE_INFINITY) + timeoutMs;
    const backlogDue = (this.backlog[0]?.since ?? Number.POSITIVE_INFINITY) + backlogMs;
    if (now >= Math.min(writtenDue, backlogDue)) {
      const isSilent = now - this.heardAt >= timeoutMs;
      const cause = isSilent ? 'no answer for' : 'SLOW answers take over';
      this.onTimeout(new Error(`${cause} ${timeoutMs} ms`));
      return;
    }
    this.watchdog.wakeBy(Math.min(writtenDue, backlogDue));
    for (const call of [...this.written, ...this.backlog]) {
      if (call.dueAt <= now) call.expire(now);
      this.watchdog.wakeBy(call.dueAt);
    }
  }
}

/** A call of the store's own. It gives the reply, or else why none came. */
export function ask(
  send: (call: ScriptCall) => void,
  request: ScriptRequest,
  patient: boolean,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const giveUp = (error?: Error): void => reject(error ?? new Error('the call was not answered'));
    send({
      weight: 1,
      patient,
      since: 0,
      dueAt: Number.POSITIVE_INFINITY,
      request: () => request,
      expire: () => giveUp(),
      onReply: resolve,
      onRefused: giveUp,
      onLost: giveUp,
    });
  });
}
