// The fleet's backend on Redis, whether that is standalone, under Sentinel or a Cluster. This file
// builds the parts and acts on heartbeats. Decisions do not pass through it. Their path is:
//
//   dispatcher.ts (batches) → batch-call.ts → shard.ts → connection.ts → consume.lua or decide.lua
//
// and back through apply-reply.ts.

import { randomUUID } from 'node:crypto';
import type { Clock } from '../../core/clock.ts';
import { FOLLOWED_MAPS, type ReplicatedMap } from '../../core/replicated-map.ts';
import { sleep } from '../../core/sleep.ts';
import type { StoreListener } from '../../core/store-events.ts';
import type { Backend, BackendListener, Fault, Notice } from '../fleet/backend.ts';
import { DeclaredLimits, type NewLimits } from '../fleet/declared-limits.ts';
import { deploymentOf, keyPrefixOf } from './clients.ts';
import { Cluster } from './cluster.ts';
import { Definitions } from './definitions.ts';
import { Dispatcher } from './dispatcher.ts';
import { faultOf } from './errors.ts';
import type { Beat } from './heartbeat.ts';
import { KeyNames, TAG_COUNT } from './keys.ts';
import { NoticeLog } from './notice-log.ts';
import { DEFAULT_PREFIX, parsePrefix, parseTimeout, type RedisStoreOptions } from './options.ts';
import { RedisClock } from './redis-clock.ts';
import { RedisLines } from './redis-lines.ts';
import { RedisRecords } from './redis-records.ts';
import { RedisRemote } from './redis-remote.ts';
import { Scripts } from './scripts.ts';
import type { Shard, ShardHost } from './shard.ts';
import { Startup } from './startup.ts';
import { Subscriber } from './subscriber.ts';
import { Survey } from './survey.ts';
import { SinglePrimary, type Topology } from './topology.ts';

const LANES = Array.from({ length: TAG_COUNT }, (_, lane) => lane);
const CLOSE_WAIT_MS = 2000;

export class RedisBackend implements Backend, ShardHost {
  readonly nodeId = randomUUID();
  readonly timeoutMs: number;
  readonly findsGaps: boolean;
  readonly names: KeyNames;
  readonly events: StoreListener;
  readonly expectedTime: Clock;
  readonly topology: Topology;
  readonly subscriber = new Subscriber();
  readonly records = new RedisRecords(this);
  readonly lines: RedisLines = new RedisLines(this);
  limits = new DeclaredLimits();
  reached = false;
  /** How often the shard that keeps the maps may have gone back in time. */
  losses = 0;
  readonly startup: Startup;
  private readonly notices: NoticeLog;
  private readonly remotes: RedisRemote[] = [];
  private readonly survey: Survey;
  private readonly definitions: Definitions;
  readonly lanes: Dispatcher;
  private readonly owners: (Shard | undefined)[] = [];
  private closed = false;

  constructor(
    options: RedisStoreOptions,
    readonly listener: BackendListener,
    readonly clock = new RedisClock(),
    readonly scripts = new Scripts(),
  ) {
    const { prefix = DEFAULT_PREFIX, timeout = '100ms' } = options;
    const { connect, seeds } = deploymentOf(options);
    this.findsGaps = options.findsGaps ?? false;
    this.timeoutMs = parseTimeout(timeout);
    this.names = new KeyNames(parsePrefix(keyPrefixOf(options) + prefix));
    this.events = listener.events;
    this.expectedTime = clock.now;
    this.survey = new Survey(this, listener);
    this.notices = new NoticeLog(this, listener, this.subscriber, () => this.survey.repeatAlone());
    this.definitions = new Definitions(this, listener);
    this.topology = seeds ? new Cluster(seeds, connect, this) : new SinglePrimary(connect(), this);
    this.startup = new Startup(this.topology, () => listener.statusChanged());
    this.lanes = new Dispatcher(this);
  }

  get fault(): Fault | undefined {
    const { status } = this.startup;
    return status instanceof Error ? faultOf(status) : undefined;
  }

  get upToDate(): boolean {
    return this.notices.upToDate;
  }

  get nodes(): number {
    return Math.max(1, ...this.topology.shards.map(({ heartbeat }) => heartbeat.nodes));
  }

  nodesWith(limitName: string): number | undefined {
    const counts = this.topology.shards.map(({ heartbeat }) => heartbeat.nodesWith(limitName) ?? 0);
    return Math.max(0, ...counts) || undefined;
  }

  useLimits(limits: DeclaredLimits, added?: NewLimits): void {
    this.limits = limits;
    this.notices.want(limits.needsNotices, added?.hasNewSlow ?? false);
    this.survey.restart();
    if (!added?.hasNewName && !added?.hasNewSlow) return;
    for (const shard of this.topology.shards) shard.beatSoon();
  }

  async post(notices: readonly Notice[]): Promise<boolean> {
    const shard = this.topology.shardOf(0);
    if (shard === undefined || shard.state === 'new' || shard.reach === 'down') return false;
    return this.notices.post(shard, notices).then(
      () => true,
      () => false,
    );
  }

  share(map: ReplicatedMap, name: string): void {
    const remote = new RedisRemote(map, name, this);
    map.remote = remote;
    if (!FOLLOWED_MAPS.includes(name)) return;
    this.remotes.push(remote);
    if (!this.startup.starting) this.topology.shardOf(0)?.beatSoon();
  }

  async checkIn(lanes: readonly number[]): Promise<boolean> {
    const shards = new Set(lanes.map((lane) => this.topology.shardOf(lane)));
    const keeper = this.topology.shardOf(0);
    const beats = [...shards].map((shard) => shard?.state === 'up' && shard.beat(false));
    // If the shard that keeps the notices is away, there are none to wait for.
    const beat = keeper?.state === 'up' && !shards.has(keeper) && keeper.beat(false);
    const [answered] = await Promise.all([Promise.all(beats), beat]);
    if (keeper?.state === 'up') await Promise.race([this.notices.catchUp(keeper), this.timeout()]);
    return answered.every(Boolean);
  }

  async close(): Promise<void> {
    const giveUpAt = performance.now() + CLOSE_WAIT_MS;
    const isWorking = (shard: Shard): boolean =>
      shard.busy || (shard.working && shard.reach !== 'down' && performance.now() < giveUpAt);
    this.closed = true;
    do {
      this.lanes.flush();
      await sleep(1);
    } while (this.topology.shards.some(isWorking));
    this.notices.close();
    this.subscriber.close();
    this.topology.close();
  }

  heardBeat(shard: Shard, { at, loss, gap, lastNotice, maps }: Beat): void {
    if (this.closed) return;
    const lanes = LANES.filter((lane) => this.topology.shardOf(lane) === shard);
    this.reached = true;
    this.clock.saw(at, false);
    this.listener.countedNodes();
    const wentBack = loss === 'replaced' || loss === 'flushed';
    if (lanes[0] === 0 && wentBack) this.notices.rewind();
    if (lanes[0] === 0 && lastNotice !== undefined) this.notices.sawLast(shard, lastNotice);
    if (loss) this.listener.repairs.lostData(lanes, loss, at);
    if (!wentBack && lanes[0] !== undefined) this.survey.begin(shard, lanes[0]);
    this.listener.repairs.heardGap(lanes, gap);
    if (lanes[0] !== 0 || lastNotice === undefined) return;
    this.definitions.compareIfDue(shard, at);
    if (wentBack) this.losses++;
    for (const remote of this.remotes) {
      // Bans go with the usage that earned them. An operator's are nobody's to flush.
      if (loss === 'flushed' && remote.name === 'bans') remote.forgetAll();
      remote.sawHead(shard, maps[FOLLOWED_MAPS.indexOf(remote.name)] ?? '');
    }
  }

  statusChanged(): void {
    if (this.closed) return;
    // A shard that takes over from one that failed has only what had been copied to it.
    const failedOver = LANES.filter((lane) => {
      const [before, now] = [this.owners[lane], this.topology.shardOf(lane)];
      this.owners[lane] = now ?? before;
      return before && now && now !== before && before.state !== 'up';
    });
    if (failedOver.length > 0)
      this.listener.repairs.lostData(failedOver, 'replaced', this.expectedTime());
    if (failedOver[0] === 0) this.losses++;
    this.startup.update();
  }

  private timeout(): Promise<void> {
    return new Promise((resolve) => setTimeout(resolve, this.timeoutMs).unref());
  }
}
