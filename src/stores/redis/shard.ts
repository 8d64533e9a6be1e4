import type { Redis } from 'ioredis';
import type { StoreListener } from '../../core/store-events.ts';
import { CONNECT_TIMEOUT_MS } from './clients.ts';
import { type Call, Connection } from './connection.ts';
import { kindOf } from './error-kinds.ts';
import { HEARTBEAT } from './scripts.ts';

const TICK_MS = 200;
const BEAT_MS = 1000;
const NODE_LIFE_MS = 3500;
// After a gap, the other nodes need this many beats to show up again.
const BEATS_TO_REGROUP = 4;

/** What a shard needs from the store that it serves. */
export interface ShardHost {
  readonly nodeId: string;
  readonly timeoutMs: number;
  readonly events: StoreListener;
  sawTime(now: number): void;
  countedNodes(): void;
  statusChanged(): void;
}

/** What depends on a shard's place in its deployment. */
export interface Placement {
  /** The set of live nodes, then keys to try commands on. All are served by this shard. */
  ownKeys(): string[];
  /** Deals with an error that only says that keys have moved. Tells whether it was one. */
  handlesRedirect(error: Error): boolean;
}

/** One Redis primary behind a circuit breaker. Its heartbeat is also the probe that closes that. */
export class Shard {
  readonly client: Redis;
  state: 'new' | 'up' | 'down' | 'closed' = 'new';
  /** Why it is down. */
  cause: Error | undefined = undefined;
  /** How many nodes it last saw alive. */
  fleetSize = 1;
  /** Stands for its present connection. What was stored over an earlier one may be lost. */
  session: object = {};
  private readonly host: ShardHost;
  private readonly placement: Placement;
  private readonly connection: Connection;
  private readonly ticker = setInterval(() => this.tick(), TICK_MS).unref();
  private unwritten: [call: Call, asking: boolean][] = [];
  private beating = false;
  private beatAt = 0;
  private regrouping = 0;
  /** When Redis last answered a heartbeat, or a new connection began. */
  private progressAt = performance.now();

  constructor(client: Redis, host: ShardHost, placement: Placement) {
    this.client = client;
    this.host = host;
    this.placement = placement;
    this.connection = new Connection(client, host.timeoutMs, {
      answered: (elapsedMs) => host.events.redisAnswered(elapsedMs),
      broke: (cause) => this.trip(cause),
      lagChanged: () => {
        if (this.connection.lagging) host.events.redisFailed('slow');
        host.statusChanged();
      },
    });
    client
      .on('error', (error: Error) => {
        this.trip(error);
        // After a refused SELECT, ioredis would carry on in database 0.
        if (error.name === 'ReplyError') this.reconnectSoon();
      })
      .on('close', () => this.trip(this.cause ?? new Error('the connection was closed')))
      .on('connecting', () => {
        this.progressAt = performance.now();
      })
      .on('ready', () => {
        this.session = {};
        this.beat();
      });
  }

  /** Whether a call is worth sending. More work would only hold back one that lags. */
  get available(): boolean {
    return this.state === 'up' ? !this.connection.lagging : this.state === 'new';
  }

  /** Why its keys are being decided without it, if they are. */
  get fault(): Error | undefined {
    if (this.cause || !this.connection.lagging) return this.cause;
    return new Error(`SLOW answers take over ${this.host.timeoutMs} ms`);
  }

  /** Whether it is connected and not sitting on a heartbeat, even if it refuses scripts. */
  get answering(): boolean {
    const stuck = this.beating && performance.now() - this.beatAt > TICK_MS;
    return this.client.status === 'ready' && !stuck;
  }

  get busy(): boolean {
    return this.connection.unanswered > 0;
  }

  send(call: Call, asking: boolean): void {
    this.connection.watch(call);
    if (this.state === 'new') this.unwritten.push([call, asking]);
    else this.connection.write(call, asking);
  }

  /** Opens the breaker. */
  trip(cause: Error): void {
    if (this.state === 'closed') return;
    if (cause !== this.cause) this.host.events.redisFailed(kindOf(cause));
    this.state = 'down';
    this.cause = cause;
    this.unwritten = [];
    this.connection.abandon();
    // A primary that was demoted keeps its connections, and a new one may lead to its successor.
    if (cause.message.includes('READONLY')) this.reconnectSoon();
    this.host.statusChanged();
  }

  /** Tells the fleet that this node has gone, without waiting to hear that it was told. */
  close(): void {
    if (this.state === 'up') this.runHeartbeat(0).catch(() => {});
    this.state = 'closed';
    clearInterval(this.ticker);
    this.connection.abandon();
    this.client.disconnect();
  }

  private tick(): void {
    const now = performance.now();
    const patienceMs = Math.max(CONNECT_TIMEOUT_MS, 2 * this.host.timeoutMs);
    const waiting = this.beating || this.client.status === 'connect';
    if (waiting && now - this.progressAt > patienceMs) {
      // The other end may have gone without a word.
      this.trip(
        this.state === 'down' ? (this.cause as Error) : new Error(`no answer for ${patienceMs} ms`),
      );
      this.reconnectSoon();
    } else if (this.state !== 'up' || now - this.beatAt >= BEAT_MS - TICK_MS / 2) {
      this.beat();
    }
  }

  private reconnectSoon(): void {
    this.progressAt = performance.now();
    if (['ready', 'connect'].includes(this.client.status)) this.client.disconnect(true);
  }

  private async beat(): Promise<void> {
    if (this.beating || this.client.status !== 'ready' || this.state === 'closed') return;
    const sentAt = performance.now();
    const wasDown = this.state === 'down';
    this.beating = true;
    this.beatAt = sentAt;
    this.progressAt = sentAt;
    try {
      const [now, nodes, wasAlive] = (await this.runHeartbeat(NODE_LIFE_MS)) as [
        number,
        number,
        number,
      ];
      this.host.sawTime(now);
      this.countNodes(nodes, wasAlive === 1);
    } catch (error) {
      const refusal = error as Error;
      if (refusal.name !== 'ReplyError') return;
      if (!this.placement.handlesRedirect(refusal)) return this.trip(refusal);
    } finally {
      this.beating = false;
    }
    // Only a probe that was answered in time shows that decisions would be.
    const prompt = performance.now() - sentAt <= this.host.timeoutMs;
    if (this.state === 'new' || (wasDown && prompt && this.state === 'down')) this.open();
  }

  private runHeartbeat(lifeMs: number): Promise<unknown> {
    const keys = this.placement.ownKeys().slice(0, this.state === 'up' ? 1 : undefined);
    const args = [keys.length, ...keys, this.host.nodeId, lifeMs] as const;
    const run = (): Promise<unknown> => this.client.eval(HEARTBEAT.source, ...args);
    if (lifeMs === 0) return run();
    return this.client.evalsha(HEARTBEAT.sha, ...args).catch((error: Error) => {
      if (error.message.startsWith('NOSCRIPT')) return run();
      throw error;
    });
  }

  private countNodes(nodes: number, wasAlive: boolean): void {
    this.regrouping = wasAlive && this.state === 'up' ? this.regrouping - 1 : BEATS_TO_REGROUP;
    this.fleetSize = this.regrouping > 0 ? Math.max(this.fleetSize, nodes) : nodes;
    this.host.countedNodes();
  }

  private open(): void {
    this.state = 'up';
    this.cause = undefined;
    for (const [call, asking] of this.unwritten.splice(0)) this.connection.write(call, asking);
    this.host.statusChanged();
  }
}
