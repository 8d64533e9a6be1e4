import type { Redis } from 'ioredis';
import { adviceFor, isRefusal, realCauseOf } from './errors.ts';
import { slotOf, TAG_COUNT } from './keys.ts';
import type { NodeAddress } from './options.ts';
import { Shard, type ShardHost } from './shard.ts';
import type { Redirect, Topology } from './topology.ts';

const TICK_MS = 250;
// A node that serves none of our tags may be importing one.
const KEEP_SPARE_MS = 5000;
const REDIRECT = /^(MOVED|ASK) \d+ (.*):(\d+)$/;

type SlotRange = [first: number, last: number, ...nodes: [host: string | null, port: number][]];

interface ClusterNode {
  readonly address: NodeAddress;
  readonly shard: Shard;
  wantedAt: number;
}

/**
 * Routes the hash tags over a Redis Cluster, with a plain connection to each primary. ioredis's own
 * Cluster client hides which node a call went to, and retries TRYAGAIN where we must split.
 */
export class Cluster implements Topology {
  readonly sharded = true;
  readonly isFixed = false;
  private readonly members = new Map<string, ClusterNode>();
  private readonly owners = new Array<ClusterNode | undefined>(TAG_COUNT).fill(undefined);
  private readonly ticker = setInterval(() => this.tick(), TICK_MS).unref();
  /** Every node that the Cluster last listed, replicas too. */
  private listed: NodeAddress[] = [];
  private stale = true;
  private closed = false;
  private turn = 0;

  constructor(
    private readonly seeds: readonly NodeAddress[],
    private readonly connect: (node: NodeAddress) => Redis,
    private readonly host: ShardHost,
  ) {
    for (const seed of seeds) this.memberAt(seed).shard.client.once('ready', () => this.refresh());
  }

  get shards(): Shard[] {
    return [...this.members.values()].map(({ shard }) => shard);
  }

  get status(): 'starting' | 'up' | Error {
    if (this.listed.length === 0) {
      const causes = this.shards.map(({ cause }) => cause);
      // What a live node says matters more than that another is down.
      const telling = causes.find((cause) => cause && adviceFor(cause)) ?? causes[0];
      return causes.includes(undefined) ? 'starting' : (telling ?? 'starting');
    }
    const shards = this.owners.map((owner) => owner?.shard);
    if (shards.includes(undefined)) return new Error('some slots of the Cluster have no node');
    const cause = shards.find((shard) => shard?.cause)?.cause;
    return cause ?? (shards.some((shard) => shard?.state === 'new') ? 'starting' : 'up');
  }

  shardOf(tag: number): Shard | undefined {
    return this.owners[tag]?.shard;
  }

  redirect(tag: number, error: Error): Redirect | undefined {
    const [, kind, host, port] = REDIRECT.exec(error.message) ?? [];
    if (kind === undefined) return undefined;
    const sameHost = this.owners[tag]?.address.host as string;
    const member = this.memberAt({ host: host || sameHost, port: Number(port) });
    if (kind === 'MOVED') {
      this.owners[tag] = member;
      this.stale = true;
      this.host.statusChanged();
    }
    return { shard: member.shard, asking: kind === 'ASK' };
  }

  close(): void {
    this.closed = true;
    clearInterval(this.ticker);
    for (const shard of this.shards) shard.close();
  }

  private memberAt(address: NodeAddress): ClusterNode {
    const name = `${address.host}:${address.port}`;
    const member: ClusterNode = this.members.get(name) ?? {
      address,
      wantedAt: 0,
      shard: new Shard(this.connect(address), this.host, {
        ownTag: () => Math.max(0, this.owners.indexOf(member)),
        tagsToTry: () => [],
        handle: ({ message }) => {
          this.stale ||= message.startsWith('MOVED') && this.owners.includes(member);
          return /^(MOVED|ASK|TRYAGAIN)/.test(message) ? 'ignore' : undefined;
        },
      }),
    };
    member.wantedAt = performance.now();
    this.members.set(name, member);
    return member;
  }

  private tick(): void {
    if (this.stale || this.status !== 'up') this.refresh();
    for (const [name, member] of this.members) {
      const spare = !this.owners.includes(member) && !member.shard.busy && this.listed.length > 0;
      if (spare && performance.now() - member.wantedAt > KEEP_SPARE_MS) {
        member.shard.close();
        this.members.delete(name);
      }
    }
  }

  /** Asks the nodes in turn, so one that is frozen or out of date holds nothing up for long. */
  private refresh(): void {
    const members = [...this.members.values()];
    if (!members.some(({ shard }) => shard.state === 'up')) {
      for (const address of [...this.seeds, ...this.listed]) this.memberAt(address);
    }
    const reachable = members.filter(({ shard }) => shard.answering);
    const asked = reachable[this.turn++ % reachable.length];
    asked?.shard.client.cluster('SLOTS').then(
      (ranges) => this.adopt(ranges as unknown as SlotRange[], asked.address),
      async (error: Error) => {
        if (isRefusal(error)) asked.shard.trip(await realCauseOf(error, asked.shard.client));
      },
    );
  }

  private adopt(ranges: SlotRange[], asked: NodeAddress): void {
    if (this.closed || ranges.length === 0) return;
    const addressOf = ([host, port]: SlotRange[2]): NodeAddress => ({
      host: host || asked.host,
      port,
    });
    this.listed = ranges.flatMap(([, , ...nodes]) => nodes.map(addressOf));
    for (let tag = 0; tag < TAG_COUNT; tag++) {
      const primary = ranges.find(
        ([first, last]) => first <= slotOf(tag) && slotOf(tag) <= last,
      )?.[2];
      this.owners[tag] = primary && this.memberAt(addressOf(primary));
    }
    this.stale = false;
    this.host.statusChanged();
  }
}
