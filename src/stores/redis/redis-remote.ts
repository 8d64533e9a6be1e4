import { randomUUID } from 'node:crypto';
import {
  type Entry,
  FOLLOWED_MAPS,
  type Remote,
  type RemotePage,
  RemoteUnavailableError,
  type ReplicatedMap,
} from '../../core/replicated-map.ts';
import { copyOf } from '../../core/text.ts';
import type { StartupState } from '../fleet/backend.ts';
import type { Shard, ShardHost } from './shard.ts';
import { Subscriber } from './subscriber.ts';
import type { Topology } from './topology.ts';

const ENTRIES_PER_CALL = 200;
const BYTES_PER_CALL = 2 ** 17;

interface RemoteHost extends ShardHost {
  readonly topology: Topology;
  readonly startup: StartupState;
  readonly subscriber: Subscriber;
  readonly losses: number;
  readonly reached: boolean;
}

type Page = [epoch: Buffer, last: number, upTo: number, lines: Buffer];
type Written = [epoch: Buffer, before: number, last: number];

const lineOf = ({ id, version, keepUntil, text }: Entry): string =>
  `${id}\t${version}\t${keepUntil}\t${text}`;

function entriesIn(lines: string): Entry[] {
  return lines.split('\n').flatMap((line) => {
    const [id, version, keepUntil, text] = line.split('\t');
    if (!id || text === undefined) return [];
    return {
      id: copyOf(id),
      version: Number(version),
      keepUntil: Number(keepUntil),
      text: copyOf(text),
    };
  });
}

/**
 * Shares a map through Redis. Changes to a followed one come at once through a subscription,
 * and are read when a heartbeat shows that some were missed. What Redis lacks is written back.
 */
export class RedisRemote implements Remote {
  loading: Promise<void> | undefined = undefined;
  private readonly key: string;
  private readonly isFollowed: boolean;
  /** Names one life of the stored map. It is empty while there is none. */
  private epoch = '';
  private heardUpTo = 0;
  /** The count of losses when everything was last compared. */
  private comparedAt = -1;
  /** The ids of entries that Redis may lack. */
  private readonly unsent = new Set<string>();
  private turn: Promise<unknown> = Promise.resolve();
  private queued: Promise<void> | undefined = undefined;
  private sending: Promise<void> | undefined = undefined;

  constructor(
    private readonly map: ReplicatedMap,
    readonly name: string,
    private readonly host: RemoteHost,
  ) {
    this.key = host.names.own(0, name);
    this.isFollowed = FOLLOWED_MAPS.includes(name);
    map.isLoaded = false;
    if (!this.isFollowed) return;
    this.loading = host.startup.started.then(async () => {
      if (!map.isLoaded) await this.atMostTimeout(this.catchUp());
      this.loading = undefined;
    });
  }

  private get losses(): number {
    return this.host.losses;
  }

  /** A heartbeat has given the stored head, which is empty if there is no map. */
  sawHead(shard: Shard, head: string): void {
    const { epoch = '', last = 0, format = 1 } = head ? JSON.parse(head) : {};
    if (format !== 1) this.host.events.redisFailed('unreadable');
    this.host.subscriber.listen(shard, this.key, (message) => this.onMessage(message));
    if (epoch === '' && this.map.entries.size === 0) {
      [this.epoch, this.heardUpTo, this.comparedAt, this.map.isLoaded] = ['', 0, this.losses, true];
    }
    const isBehind =
      this.comparedAt !== this.losses || epoch !== this.epoch || last !== this.heardUpTo;
    // The next heartbeat tries again.
    if (isBehind || this.unsent.size > 0) this.catchUp().catch(() => {});
  }

  /** Has the next reading start from the beginning, and compare everything. */
  private doubt(): void {
    this.comparedAt = -1;
  }

  compareAfter(restoring: Promise<unknown>): void {
    this.turn = Promise.allSettled([this.turn, restoring]).then(() => this.doubt());
  }

  forgetAll(): void {
    for (const id of this.map.entries.keys()) if (!this.unsent.has(id)) this.map.drop(id);
  }

  /** A call that begins after this one was made. Those who ask meanwhile share it. */
  catchUp(): Promise<void> {
    this.queued ??= this.turn.then(async () => {
      this.queued = undefined;
      await this.read();
      await this.send();
    });
    this.turn = this.queued.catch(() => {});
    return this.queued;
  }

  async writeIf(entries: readonly Entry[], seen: ReadonlyMap<string, number>): Promise<boolean> {
    const conditions = [...seen].map(([id, version]) => `${id}\t${version}`);
    return (await this.run('write', 0, [...conditions, ...entries.map(lineOf)])) !== null;
  }

  async pageAfter(position: number): Promise<RemotePage> {
    const [epoch, last, upTo, lines] = (await this.run('read', position)) as Page;
    return { epoch: `${epoch}`, entries: entriesIn(`${lines}`), upTo, last };
  }

  pass({ id }: Entry): Promise<void> {
    this.unsent.add(id);
    // By the time of one more answer, Redis's message has reached the other nodes too.
    return this.atMostTimeout(
      this.isFollowed ? this.send().then(() => this.catchUp()) : this.send(),
    );
  }

  private atMostTimeout(work: Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, this.host.timeoutMs);
      work.catch(() => {}).then(() => resolve(clearTimeout(timer)));
    });
  }

  private async read(): Promise<void> {
    /** While everything is compared, the entries that Redis has not been seen to have. */
    let lacking: Set<string> | undefined;
    try {
      for (let isDone = false; !isDone; ) {
        if (this.comparedAt !== this.losses) {
          this.comparedAt = this.losses;
          lacking = await this.map.ids();
          this.heardUpTo = 0;
        }
        const from = this.heardUpTo;
        const { epoch, entries, upTo, last } = await this.pageAfter(from);
        if ((epoch !== this.epoch || last < from) && (from > 0 || lacking === undefined))
          this.doubt();
        this.epoch = epoch;
        if (this.comparedAt !== this.losses) continue;
        this.hear(entries, lacking);
        this.heardUpTo = Math.max(this.heardUpTo, upTo);
        isDone = upTo === last;
      }
    } catch (error) {
      if (lacking) this.doubt();
      throw error;
    }
    this.map.isLoaded = true;
    for (const id of lacking ?? []) this.unsent.add(id);
  }

  /** Resolves when nothing is left unsent. */
  private send(): Promise<void> {
    // Entries that are put in one turn share a call.
    this.sending ??= Promise.resolve().then(async () => {
      try {
        while (this.unsent.size > 0) await this.sendSome();
      } finally {
        this.sending = undefined;
      }
    });
    return this.sending;
  }

  private async sendSome(): Promise<void> {
    const { unsent, map } = this;
    const entries: Entry[] = [];
    let bytes = 0;
    for (const id of unsent) {
      const entry = map.entries.get(id);
      if (entry === undefined || map.hasLapsed(entry)) unsent.delete(id);
      else entries.push(entry);
      bytes += entry?.text.length ?? 0;
      if (entries.length === ENTRIES_PER_CALL || bytes > BYTES_PER_CALL) break;
    }
    if (entries.length === 0) return;
    const [epoch, before, last] = (await this.run('write', 0, entries.map(lineOf))) as Written;
    this.skip(`${epoch}`, before, last);
    for (const entry of entries) if (map.entries.get(entry.id) === entry) unsent.delete(entry.id);
  }

  private onMessage(message: string): void {
    const [head = '', epoch = '', before, last] = /^(\S+) (\d+) (\d+)\n/.exec(message) ?? [];
    this.hear(entriesIn(message.slice(head.length)));
    this.skip(epoch, Number(before), Number(last));
  }

  /** Writes that are known here need not be read. */
  private skip(epoch: string, before: number, last: number): void {
    if (epoch === this.epoch && before === this.heardUpTo) this.heardUpTo = last;
  }

  private hear(entries: readonly Entry[], lacking?: Set<string>): void {
    const { map } = this;
    for (const entry of entries) {
      if (entry.version >= (map.entries.get(entry.id)?.version ?? 0)) lacking?.delete(entry.id);
      try {
        map.merge(entry);
      } catch {
        this.host.events.redisFailed('unreadable');
      }
    }
  }

  private async run(
    verb: 'read' | 'write',
    from: number,
    lines: readonly string[] = [],
  ): Promise<unknown> {
    const { topology, scripts, reached } = this.host;
    const shard = topology.shardOf(0);
    // The script drops entries that have lapsed by the time given here, so that must be Redis's.
    if (!reached || shard?.client.status !== 'ready' || shard.reach === 'down')
      throw new RemoteUnavailableError('Redis is away');
    const channel = this.isFollowed ? Subscriber.channelOf(this.key, shard) : '';
    const head = [verb, Math.floor(this.map.now), from, randomUUID(), channel];
    const input = Buffer.from([JSON.stringify(head), ...lines, ''].join('\n'));
    return shard
      .work({ script: scripts.replicatedMap, keys: [this.key], input })
      .catch((cause: Error) => {
        throw new RemoteUnavailableError(cause.message);
      });
  }
}
