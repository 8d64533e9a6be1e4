import { randomUUID } from 'node:crypto';
import {
  type Entry,
  type Hub,
  HubUnavailableError,
  type Register,
  type RegisterName,
} from '../../core/register.ts';
import { sleep } from '../../core/sleep.ts';
import { copyOf } from '../../core/text.ts';
import type { Shard, ShardHost } from './shard.ts';
import { Subscriber } from './subscriber.ts';
import type { Topology } from './topology.ts';

const ENTRIES_PER_CALL = 200;

interface HubHost extends ShardHost {
  readonly topology: Topology;
  readonly started: Promise<void>;
  readonly starting: boolean;
  readonly subscriber: Subscriber;
}

type Page = [epoch: Buffer, last: number, upTo: number, lines: Buffer];

const lineOf = ({ id, version, keepUntil, text }: Entry): string =>
  `${id}\t${version}\t${keepUntil}\t${text}`;

/**
 * Shares a register through Redis. Changes come at once through a subscription, and are read when a
 * heartbeat shows that some were missed. Whatever Redis turns out to lack is written back.
 */
export class RegisterHub implements Hub {
  loading: Promise<void> | undefined;
  readonly key: string;
  /** Names one life of the stored register. It is empty while there is none. */
  private epoch = '';
  private heardUpTo = 0;
  /** Whether to read from the start, and compare everything. */
  private isInDoubt = true;
  /** The ids of entries that Redis may lack. */
  private readonly unsent = new Set<string>();
  private turn: Promise<unknown> = Promise.resolve();
  private queued: Promise<void> | undefined = undefined;

  constructor(
    private readonly register: Register,
    readonly name: RegisterName,
    private readonly host: HubHost,
  ) {
    this.key = host.names.own(0, name);
    register.isLoaded = false;
    // A long list must not hold the first requests for longer than a slow Redis would.
    const first = (): Promise<unknown> =>
      Promise.race([this.queued ?? this.turn, sleep(host.timeoutMs)]);
    const begun = host.starting
      ? host.started
      : Promise.resolve().then(() => void this.catchUp().catch(() => {}));
    this.loading = begun
      .then(() => register.isLoaded || first())
      .catch(() => {})
      .then(() => {
        this.loading = undefined;
      });
  }

  /** A heartbeat has given the stored epoch, and the number of the last write. */
  sawHead(shard: Shard, epoch: string, last: number): void {
    this.host.subscriber.listen(shard, this.key, (message) => this.onMessage(message));
    if (epoch === '' && this.register.entries.size === 0) {
      [this.epoch, this.heardUpTo, this.isInDoubt, this.register.isLoaded] = ['', 0, false, true];
    }
    const isBehind = this.isInDoubt || epoch !== this.epoch || last !== this.heardUpTo;
    // The next heartbeat tries again.
    if (isBehind || this.unsent.size > 0) this.catchUp().catch(() => {});
  }

  /** Redis may have gone back in time. */
  doubt(): void {
    this.isInDoubt = true;
  }

  forgetAll(): void {
    for (const id of this.register.entries.keys()) if (!this.unsent.has(id)) this.register.drop(id);
  }

  /** A call that begins after this one was made. Those who ask meanwhile share it. */
  catchUp(): Promise<void> {
    this.queued ??= this.turn.then(async () => {
      this.queued = undefined;
      await this.sendUnsent();
      await this.read();
      await this.sendUnsent();
    });
    this.turn = this.queued.catch(() => {});
    return this.queued;
  }

  async writeIf(entries: readonly Entry[], seen: ReadonlyMap<string, number>): Promise<boolean> {
    const conditions = [...seen].map(([id, version]) => `${id}\t${version}`);
    return (await this.run('write', 0, [...conditions, ...entries.map(lineOf)])) === 1;
  }

  pass({ id }: Entry): Promise<void> {
    this.unsent.add(id);
    return Promise.race([this.catchUp().catch(() => {}), sleep(this.host.timeoutMs)]);
  }

  private async read(): Promise<void> {
    /** While everything is compared, the versions that Redis has. */
    let stored: Map<string, number> | undefined;
    for (let isDone = false; !isDone; ) {
      if (this.isInDoubt) [stored, this.heardUpTo, this.isInDoubt] = [new Map(), 0, false];
      const from = this.heardUpTo;
      const page = await this.run('read', from).catch((error) => {
        this.isInDoubt ||= stored !== undefined;
        throw error;
      });
      const [epoch, last, upTo, lines] = page as Page;
      const isOtherLife = `${epoch}` !== this.epoch || last < from;
      this.epoch = `${epoch}`;
      this.isInDoubt ||= isOtherLife && (from > 0 || stored === undefined);
      if (this.isInDoubt) continue;
      this.hear(`${lines}`, stored);
      this.heardUpTo = Math.max(this.heardUpTo, upTo);
      isDone = upTo === last;
    }
    this.register.isLoaded = true;
    if (stored === undefined) return;
    for (const { id, version } of this.register.entries.values()) {
      if (version > (stored.get(id) ?? 0)) this.unsent.add(id);
    }
  }

  private async sendUnsent(): Promise<void> {
    const { unsent, register } = this;
    while (unsent.size > 0) {
      const ids: string[] = [];
      for (const id of unsent) if (ids.push(id) === ENTRIES_PER_CALL) break;
      const entries = ids.map((id) => register.entries.get(id));
      const live = entries.filter(
        (entry): entry is Entry => entry !== undefined && !register.hasLapsed(entry),
      );
      if (live.length > 0) await this.run('write', 0, live.map(lineOf));
      ids.forEach((id, i) => {
        if (register.entries.get(id) === entries[i]) unsent.delete(id);
      });
    }
  }

  private onMessage(message: string): void {
    const [head = '', epoch, before, last] = /^(\S+) (\d+) (\d+)\n/.exec(message) ?? [];
    this.hear(message.slice(head.length));
    if (epoch === this.epoch && Number(before) === this.heardUpTo) this.heardUpTo = Number(last);
  }

  private hear(lines: string, stored?: Map<string, number>): void {
    for (const line of lines.split('\n')) {
      const [id, version, keepUntil, text] = line.split('\t');
      if (!id || text === undefined) continue;
      const entry = {
        id: copyOf(id),
        version: Number(version),
        keepUntil: Number(keepUntil),
        text: copyOf(text),
      };
      stored?.set(entry.id, entry.version);
      try {
        this.register.merge(entry);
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
    const { topology, scripts } = this.host;
    const shard = topology.shardOf(0);
    if (shard?.client.status !== 'ready' || shard.reach === 'down')
      throw new HubUnavailableError('Redis is away');
    const head = [
      verb,
      Math.floor(this.register.now),
      randomUUID(),
      Subscriber.channelOf(this.key, shard),
      from,
    ];
    const input = Buffer.from([JSON.stringify(head), ...lines, ''].join('\n'));
    const request = { script: scripts.register, keys: [this.key, `${this.key}.order`], input };
    return shard.ask(request, true).catch((cause: Error) => {
      throw new HubUnavailableError(cause.message);
    });
  }
}
