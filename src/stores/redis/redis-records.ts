import { RemoteUnavailableError } from '../../core/replicated-map.ts';
import type { SharedRecords } from '../../core/shared-records.ts';
import { tagOf } from './keys.ts';
import type { Shard, ShardHost } from './shard.ts';
import { Subscriber } from './subscriber.ts';
import type { Topology } from './topology.ts';

const INBOX_KEPT_MS = 60_000;
/** The one subscriber follows the shard of this tag. */
const INBOX_TAG = 0;

interface RecordsHost extends ShardHost {
  readonly topology: Topology;
  readonly subscriber: Subscriber;
}

/** Keeps each record in a key of its own. A call has the same timeout as a decision. */
export class RedisRecords implements SharedRecords {
  constructor(private readonly host: RecordsHost) {}

  get(name: string): Promise<string | undefined> {
    return this.onRecord(name, ['get']);
  }

  swap(
    name: string,
    expected: string | undefined,
    next: string | undefined,
    keepMs: number,
  ): Promise<string | undefined> {
    return this.onRecord(name, ['swap', next ?? '', `${Math.ceil(keepMs)}`, expected ?? '']);
  }

  async post(inbox: string, message: string): Promise<void> {
    const [shard, key] = this.locate(INBOX_TAG, `inbox.${inbox}`);
    await this.run(shard, key, [
      'post',
      message,
      `${INBOX_KEPT_MS}`,
      Subscriber.channelOf(key, shard),
    ]);
  }

  async collect(inbox: string, onPost: () => void): Promise<string[]> {
    const [shard, key] = this.locate(INBOX_TAG, `inbox.${inbox}`);
    this.host.subscriber.listen(shard, key, onPost);
    return (await this.run(shard, key, ['collect'])).split('\n').slice(0, -1);
  }

  private async onRecord(name: string, call: readonly string[]): Promise<string | undefined> {
    return (await this.run(...this.locate(tagOf(name), `record.${name}`), call)) || undefined;
  }

  private locate(tag: number, name: string): [Shard, key: string] {
    const shard = this.host.topology.shardOf(tag);
    if (shard?.state !== 'up') throw new RemoteUnavailableError('Redis is away');
    return [shard, this.host.names.own(tag, name)];
  }

  private async run(shard: Shard, key: string, call: readonly string[]): Promise<string> {
    const request = {
      script: this.host.scripts.records,
      keys: [key],
      input: Buffer.from(JSON.stringify(call)),
    };
    try {
      return `${await shard.ask(request, false)}`;
    } catch (error) {
      throw new RemoteUnavailableError((error as Error).message);
    }
  }
}
