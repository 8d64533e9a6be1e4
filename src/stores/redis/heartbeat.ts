// One shard's heartbeat. Each beat tells Redis that this node is alive and which limits it has. The
// reply counts the nodes, and shows whether Redis has restarted, evicted keys or been flushed.

import { defineLimit } from '../../algorithms/define-limit.ts';
import { MILLISECOND, SECOND } from '../../core/clock.ts';
import { parseRate } from '../../core/rate.ts';
import { FOLLOWED_MAPS } from '../../core/replicated-map.ts';
import type { TimeSpan } from '../../core/saved-balances.ts';
import type { Charge } from '../../core/store.ts';
import type { Loss } from '../fleet/backend.ts';
import type { DeclaredLimits } from '../fleet/declared-limits.ts';
import { type Operation, Verb } from '../fleet/operation.ts';
import { Batch } from './batch.ts';
import { digestOf, type KeyNames } from './keys.ts';
import type { RedisClock } from './redis-clock.ts';
import type { ScriptRequest, Scripts } from './scripts.ts';
import { encode, encodePlain } from './wire.ts';

const NODE_LIFE_MS = 3500;
// After a gap, the other nodes need this long to show up again.
const REGROUP_MS = 4000;
// Each listed limit costs Redis four commands in every beat. A node with more lists none, and is
// counted as having every limit.
const MAX_LISTED_LIMITS = 1000;

export interface HeartbeatHost {
  readonly nodeId: string;
  readonly names: KeyNames;
  readonly scripts: Scripts;
  readonly clock: RedisClock;
  readonly limits: DeclaredLimits;
  readonly findsGaps: boolean;
}

/** What one heartbeat has learnt. */
export interface Beat {
  /** Redis's time, in epoch microseconds. */
  readonly at: number;
  readonly loss: Loss | undefined;
  /** The latest span from which this shard has no heartbeat. */
  readonly gap: TimeSpan | undefined;
  /** The number of the latest notice, if this shard keeps them. */
  readonly lastNotice: number | undefined;
  /** The head of each followed map, in the order of their names. */
  readonly maps: readonly string[];
}

export interface BeatRequest extends ScriptRequest {
  /** The limits whose nodes it counts. It is undefined if this node has too many to list. */
  readonly listed: readonly string[] | undefined;
}

/** As heartbeat.lua gives it. `server` and `evicted` are empty without INFO. */
type BeatReply = [
  at: number,
  wasAlive: number,
  server: Buffer,
  evicted: Buffer,
  lastNotice: number,
  maps: Buffer,
  gapMs: Buffer,
  nodes: number,
  ...nodesWithLimit: number[],
];

interface Sighting {
  readonly at: number;
  readonly tag: number;
  readonly server: string;
  readonly evicted: string;
}

const PROBE_LIMIT = defineLimit('probe', { rate: parseRate('1/ms') });

export class Heartbeat {
  nodes = 1;
  /** The connection that last answered one. */
  generation = 0;
  /** By limit name. It is undefined while this node has too many limits to list. */
  private counts: Map<string, number> | undefined = new Map();
  private last: Sighting | undefined = undefined;
  private regroupUntil = 0;
  /** The end of the gap that a flush made, in milliseconds. The next beat removes it, since the flush was meant. */
  private ignoredGap = 0;

  constructor(private readonly host: HeartbeatHost) {}

  nodesWith(limitName: string): number | undefined {
    return this.counts ? this.counts.get(limitName) : this.nodes;
  }

  request(tag: number, mode: 'beat' | 'probe' | 'leave'): BeatRequest {
    const { names, nodeId, scripts, clock, limits } = this.host;
    const declared = limits.nameCount > MAX_LISTED_LIMITS ? undefined : limits.names();
    // By the time that a node leaves, its limiters have withdrawn their limits.
    const listed = mode === 'leave' ? [...(this.counts?.keys() ?? [])] : declared;
    const sets = (listed ?? []).map((name) => `nodes.${digestOf(name)}`);
    const keys = [
      'nodes',
      'nodes.unlisted',
      'notices',
      'probe',
      'beats',
      ...FOLLOWED_MAPS,
      ...sets,
    ];
    // Asking a Redis that refuses INFO would fill its logs.
    const info = mode === 'probe' || this.last?.server !== '';
    const input = [mode, nodeId, NODE_LIFE_MS, clock.scriptTime(), info, listed === undefined];
    const ignoredGap = this.host.findsGaps && limits.needsNotices && this.ignoredGap;
    return {
      script: scripts.heartbeat,
      keys: keys.map((name) => names.own(tag, name)),
      input: Buffer.from(JSON.stringify([...input, ignoredGap])),
      listed,
    };
  }

  /** A short call that does nothing, on keys of these tags. */
  reaching(tags: readonly number[]): ScriptRequest {
    const { names, scripts } = this.host;
    const keys = tags.map((tag) => names.own(tag, 'probe'));
    return { script: scripts.exists, keys, input: Buffer.alloc(0) };
  }

  /** Calls that try the real scripts on a scratch key, and one call for each group of tags. */
  probes(tag: number, groups: readonly number[][]): ScriptRequest[] {
    const { names, scripts } = this.host;
    const charges: readonly Charge[] = [{ limit: PROBE_LIMIT, key: '', cost: 1 }];
    const batch = Batch.of([{ verb: Verb.consume, charges } as Operation]);
    const keys = [names.own(tag, 'probe')];
    return [
      ...[[tag], ...groups].map((tags) => this.reaching(tags)),
      {
        script: scripts.consumer(PROBE_LIMIT.algorithm),
        keys,
        input: encodePlain(batch, 0) as Buffer,
      },
      { script: scripts.decider(), keys, input: encode(batch, 0) },
    ];
  }

  read(
    { listed }: BeatRequest,
    reply: unknown,
    tag: number,
    generation: number,
    wasUp: boolean,
  ): Beat {
    const [at, wasAlive, server, evicted, lastNotice, maps, gapMs, nodes, ...counts] =
      reply as BeatReply;
    const sighting = { at, tag, server: `${server}`, evicted: `${evicted}` };
    const loss = this.lossSince(sighting, wasAlive === 1, generation !== this.generation);
    const [from = 0, to = 0] = `${gapMs}`.split(' ').map(Number);
    if (loss === 'flushed') this.ignoredGap = to;
    const isGap = to !== 0 && to !== this.ignoredGap;
    this.last = sighting;
    this.generation = generation;

    const now = performance.now();
    if (wasAlive !== 1 || !wasUp) this.regroupUntil = now + REGROUP_MS;
    const orEarlier = (count: number, earlier = 1): number =>
      now < this.regroupUntil ? Math.max(count, earlier) : count;
    this.nodes = orEarlier(nodes, this.nodes);
    this.counts =
      listed &&
      new Map(
        listed.map((name, i) => [name, orEarlier(counts[i] as number, this.counts?.get(name))]),
      );
    return {
      at,
      loss,
      gap: isGap ? { from: from * MILLISECOND, to: to * MILLISECOND } : undefined,
      lastNotice: tag === 0 ? lastNotice : undefined,
      maps: `${maps}`.split('\n'),
    };
  }

  private lossSince(now: Sighting, wasAlive: boolean, reconnected: boolean): Loss | undefined {
    const { last } = this;
    // Without INFO, Redis may be evicting at any time.
    if (last === undefined) return now.server === '' ? 'evicting' : undefined;
    const shouldBeAlive = now.at - last.at < NODE_LIFE_MS * MILLISECOND - SECOND / 2;
    const vanished = !wasAlive && shouldBeAlive && now.tag === last.tag;
    if (now.server === '') return reconnected || vanished ? 'replaced' : 'evicting';
    if (now.server !== last.server) return 'replaced';
    if (now.evicted !== last.evicted) return 'evicting';
    return vanished ? 'flushed' : undefined;
  }
}
