import type { LineListener, LineNews, LineStep, SharedLines } from '../fleet/turns/shared-lines.ts';
import { digestOf } from './keys.ts';
import type { Shard, ShardHost } from './shard.ts';
import { Subscriber } from './subscriber.ts';
import type { Topology } from './topology.ts';

/** The one subscriber follows the shard of this tag. */
const LINES_TAG = 0;

interface LinesHost extends ShardHost {
  readonly topology: Topology;
  readonly subscriber: Subscriber;
  readonly startup: { readonly starting: boolean; readonly started: Promise<void> };
}

/** Keeps each line in a key of its own, and has one channel for the news of all. See lines.lua. */
export class RedisLines implements SharedLines {
  readonly nameOf = digestOf;
  private awaitsStart = false;

  constructor(private readonly host: LinesHost) {}

  listen(listener: LineListener): boolean {
    const { shard, channelKey, host } = this;
    if (host.startup.starting && !this.awaitsStart) {
      this.awaitsStart = true;
      host.startup.started.then(() => listener.connected());
    }
    if (shard === undefined) return false;
    return host.subscriber.listen(
      shard,
      channelKey,
      (message) => listener.heard(newsIn(message)),
      () => listener.connected(),
    );
  }

  async step(line: string, step: LineStep): Promise<LineNews | undefined> {
    const { shard, host } = this;
    if (shard === undefined) return undefined;
    const channel = Subscriber.channelOf(this.channelKey, shard);
    const request = {
      script: host.scripts.lines,
      keys: [host.names.own(LINES_TAG, `line.${line}`)],
      input: Buffer.from(JSON.stringify({ ...step, line, channel })),
    };
    // Decisions meet the same fault, and report it.
    const answer = await shard.ask(request, false).then(String, () => '');
    return answer === '' ? undefined : newsIn(answer);
  }

  private get shard(): Shard | undefined {
    const shard = this.host.topology.shardOf(LINES_TAG);
    return shard?.state === 'up' ? shard : undefined;
  }

  private get channelKey(): string {
    return this.host.names.own(LINES_TAG, 'lines');
  }
}

function newsIn(message: string): LineNews {
  const [line = '', at, by = '', leftMs, ...places] = message.split(' ');
  return { line, at: Number(at), by, leftMs: Number(leftMs), places };
}
