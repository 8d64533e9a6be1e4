// One Redis primary behind a circuit breaker. A timeout or an error opens the breaker, and decisions
// are then made without it. The heartbeat goes on, and closes the breaker when it is answered in time.

import type { Redis } from 'ioredis';
import type { StoreListener } from '../../core/store-events.ts';
import type { Reach } from '../fleet/backend.ts';
import { inBackground } from './background.ts';
import { CONNECT_TIMEOUT_MS } from './clients.ts';
import { ask, Connection, type ScriptCall } from './connection.ts';
import { isRefusal, kindOf, realCauseOf } from './errors.ts';
import { type Beat, Heartbeat, type HeartbeatHost } from './heartbeat.ts';
import { readerOf, withCurrentPassword } from './password.ts';
import type { ScriptRequest } from './scripts.ts';

const TICK_MS = 200;
const BEAT_MS = 1000;
// For this long after an outage, a late heartbeat opens the breaker again.
const WARY_MS = 3000;
const SLOW_UNTIL_SILENT_MS = 1000;

/** What a shard needs from the store that it serves. */
export interface ShardHost extends HeartbeatHost {
  readonly timeoutMs: number;
  readonly events: StoreListener;
  heardBeat(shard: Shard, beat: Beat): void;
  statusChanged(): void;
}

/** What depends on a shard's place in its deployment. */
export interface Placement {
  /** A hash tag that it serves. */
  ownTag(): number;
  /** Groups of tags, each of which one call must be shown to reach before it is used. */
  tagsToTry(): number[][];
  /** Deals with an error that only says where keys belong, and tells what the heartbeat should do. */
  handle(error: Error): 'retry' | 'ignore' | undefined;
}

export class Shard {
  readonly heartbeat: Heartbeat;
  state: 'new' | 'up' | 'down' | 'closed' = 'new';
  /** Why it is down. */
  cause: Error | undefined = undefined;
  /** Counts its connections. */
  generation = 0;
  private readonly connection: Connection;
  private readonly ticker = setInterval(() => this.tick(), TICK_MS).unref();
  private beats = 0;
  private beatAt = 0;
  private waryUntil = 0;
  /** When a heartbeat or a new connection began. */
  private progressAt = performance.now();
  private wasStuck = false;
  /** Whether the present connection has been given up, though it is still open. */
  private isLeaving = false;
  private soon: NodeJS.Immediate | undefined = undefined;

  constructor(
    readonly client: Redis,
    private readonly host: ShardHost,
    private readonly placement: Placement,
  ) {
    this.heartbeat = new Heartbeat(host);
    this.connection = new Connection(
      client,
      host.timeoutMs,
      (cause) => this.trip(cause),
      // Only an unanswered call keeps the process alive.
      (hasWork) => (hasWork ? this.ticker.ref() : this.ticker.unref()),
    );
    inBackground(withCurrentPassword(client))
      .on('error', (error: Error) => {
        this.trip(error);
        // After a refused SELECT, ioredis would carry on in database 0.
        if (isRefusal(error)) this.reconnectSoon();
      })
      .on('close', () => {
        this.trip(this.cause ?? new Error('the connection was closed'));
        this.connection.lose();
        this.isLeaving = false;
      })
      .on('connecting', () => {
        this.progressAt = performance.now();
      })
      .on('ready', () => {
        this.generation++;
        this.beat();
      });
  }

  get reach(): Reach {
    if (this.state === 'up' || this.state === 'new') return 'up';
    // A call on a connection that is being closed would be lost, and is never sent again.
    const isConnected = this.client.status === 'ready' && !this.isLeaving;
    if (!isConnected || !this.cause || isRefusal(this.cause)) return 'down';
    // After quick answers, silence means that it is gone. After slow ones, the next may be on its way.
    const { heardAt, roundTripMs } = this.connection;
    const isHeard = performance.now() - heardAt < SLOW_UNTIL_SILENT_MS + roundTripMs;
    const isSlow = isHeard && roundTripMs > this.host.timeoutMs / 2;
    return isSlow && this.heartbeat.generation === this.generation ? 'slow' : 'down';
  }

  /** Whether it is connected and not sitting on a heartbeat, even if it refuses scripts. */
  get answering(): boolean {
    const stuck = this.beats > 0 && performance.now() - this.beatAt > TICK_MS;
    return this.client.status === 'ready' && !stuck;
  }

  get busy(): boolean {
    return this.connection.busy;
  }

  /** Whether any call is unanswered, background work included. */
  get working(): boolean {
    return this.busy || this.connection.unanswered > this.beats;
  }

  send(call: ScriptCall): void {
    this.connection.send(call);
  }

  /** Runs a script of the store's own, ahead of any backlog. */
  ask(request: ScriptRequest, patient: boolean): Promise<unknown> {
    return ask((call) => this.connection.sendNow(call), request, patient);
  }

  /** Runs background work. No caller sees it fail, so a refusal is counted here. */
  async work(request: ScriptRequest): Promise<unknown> {
    try {
      return await this.ask(request, true);
    } catch (error) {
      if (isRefusal(error as Error)) this.host.events.redisFailed(kindOf(error as Error));
      throw error;
    }
  }

  /** Opens the breaker. */
  trip(cause: Error): void {
    if (this.state === 'closed') return;
    if (cause !== this.cause) this.host.events.redisFailed(kindOf(cause));
    this.state = 'down';
    this.cause = cause;
    this.host.statusChanged();
    this.connection.stopWaiting();
    // A primary that was demoted keeps its connections, and a new one may lead to its successor.
    if (cause.message.includes('READONLY')) this.reconnectSoon();
    // A password that has run out is read again only for a new connection.
    if (readerOf(this.client) && /NOAUTH|WRONGPASS/.test(cause.message)) this.reconnectSoon();
  }

  /** Sends a heartbeat now, and tells whether it was answered. */
  async beat(patient = performance.now() > this.waryUntil): Promise<boolean> {
    if (this.client.status !== 'ready' || this.isLeaving || this.state === 'closed') return false;
    if (this.beats++ === 0) [this.beatAt, this.progressAt] = [performance.now(), performance.now()];
    try {
      await (this.state === 'up' ? this.exchange([], patient) : this.probe());
      return true;
    } catch (error) {
      if (!isRefusal(error as Error)) return false;
      const next = this.placement.handle(error as Error);
      if (next === 'retry') return await this.beat(patient);
      if (next === undefined) this.trip(await realCauseOf(error as Error, this.client));
      else if (this.state !== 'up') this.open();
      return false;
    } finally {
      this.beats--;
    }
  }

  /** Many changes in one turn of the event loop share one heartbeat. */
  beatSoon(): void {
    this.soon ??= setImmediate(() => {
      this.soon = undefined;
      this.beat();
    });
  }

  /** Tells the fleet that this node has gone, without waiting to hear that it was told. */
  close(): void {
    if (this.state === 'up') {
      this.ask(this.heartbeat.request(this.placement.ownTag(), 'leave'), true).catch(() => {});
    }
    this.state = 'closed';
    clearInterval(this.ticker);
    this.connection.stopWaiting();
    this.client.disconnect();
  }

  /** Tries everything that decisions need, and closes the breaker if that is answered in time. */
  private async probe(): Promise<void> {
    const tag = this.placement.ownTag();
    // Redis hangs up on a long command from a stranger, and would not say that it wants a password.
    if (this.heartbeat.generation !== this.generation) {
      await this.ask(this.heartbeat.reaching([tag]), true);
    }
    const sentAt = performance.now();
    await this.exchange(this.heartbeat.probes(tag, this.placement.tagsToTry()), true);
    const isPrompt = performance.now() - sentAt <= this.host.timeoutMs;
    if (this.state === 'new' || (this.state === 'down' && isPrompt)) this.open();
  }

  private async exchange(probes: ScriptRequest[], patient: boolean): Promise<void> {
    const { heartbeat, generation } = this;
    const [tag, wasUp] = [this.placement.ownTag(), this.state === 'up'];
    const beat = heartbeat.request(tag, wasUp ? 'beat' : 'probe');
    const requests = [...probes, beat];
    const replies = await Promise.all(requests.map((request) => this.ask(request, patient)));
    this.host.heardBeat(this, heartbeat.read(beat, replies.at(-1), tag, generation, wasUp));
  }

  private tick(): void {
    const now = performance.now();
    const patienceMs = Math.max(CONNECT_TIMEOUT_MS, 2 * this.host.timeoutMs);
    const waiting = this.beats > 0 || this.client.status === 'connect';
    const isStuck =
      waiting && now - Math.max(this.progressAt, this.connection.heardAt) > patienceMs;
    // Replies are read between two ticks, so a pause of this process is not taken for Redis's.
    const staysStuck = isStuck && this.wasStuck;
    this.wasStuck = isStuck;
    if (staysStuck) {
      // The other end may have gone without a word.
      this.trip(this.cause ?? new Error(`no answer for ${patienceMs} ms`));
      this.reconnectSoon();
    } else if (this.client.status === 'end') {
      // A user's ioredis 5 stops for good if Sentinel announces a failover while it is being asked.
      this.client.connect().catch(() => {});
    } else if (this.beats === 0) {
      const isCalm = this.state === 'up' && now > this.waryUntil;
      if (!isCalm || now - this.beatAt >= BEAT_MS - TICK_MS / 2) this.beat();
    }
  }

  private reconnectSoon(): void {
    this.progressAt = performance.now();
    if (!['ready', 'connect'].includes(this.client.status)) return;
    this.isLeaving = true;
    this.client.disconnect(true);
  }

  private open(): void {
    if (this.state === 'closed' || this.isLeaving) return;
    if (this.state === 'down') this.waryUntil = performance.now() + WARY_MS;
    this.state = 'up';
    this.cause = undefined;
    this.connection.resume();
    this.host.statusChanged();
  }
}
