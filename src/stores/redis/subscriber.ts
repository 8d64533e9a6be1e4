import type { Redis } from 'ioredis';
import { inBackground } from './background.ts';
import { isRefusal } from './errors.ts';
import { withCurrentPassword } from './password.ts';
import type { Shard } from './shard.ts';

/** One connection for every channel. It follows a shard's own, whose heartbeat finds a dead link. */
export class Subscriber {
  private readonly listeners = new Map<string, (message: string) => void>();
  /** For each channel that has been asked for, what to call once it is heard. */
  private readonly greeters = new Map<string, () => void>();
  private heard = new Set<string>();
  private current: { client: Redis; shard: Shard; generation: number } | undefined = undefined;

  /** Channels know no databases, so fleets that differ only in theirs need different names. */
  static channelOf(key: string, { client }: Shard): string {
    return `${key}:${client.options.db ?? 0}`;
  }

  /** Tells whether the channel is being heard yet. `onHeard` is called each time that begins. */
  listen(
    shard: Shard,
    key: string,
    listener: (message: string) => void,
    onHeard?: () => void,
  ): boolean {
    const channel = Subscriber.channelOf(key, shard);
    const isNew = !this.listeners.has(channel);
    this.listeners.set(channel, listener);
    if (onHeard) this.greeters.set(channel, onHeard);
    if (this.current?.shard !== shard || this.current.generation !== shard.generation)
      this.connect(shard);
    else if (isNew && this.current.client.status === 'ready') this.subscribe(this.current.client);
    return this.current?.client.status === 'ready' && this.heard.has(channel);
  }

  close(): void {
    this.current?.client.disconnect();
  }

  private connect(shard: Shard): void {
    this.close();
    this.heard = new Set();
    const client = withCurrentPassword(shard.client.duplicate({ autoResubscribe: false }));
    this.current = { client, shard, generation: shard.generation };
    inBackground(client)
      .on('error', () => {})
      .on('ready', () => this.subscribe(client))
      .on('message', (channel: string, message: string) => this.listeners.get(channel)?.(message));
  }

  private subscribe(client: Redis): void {
    const channels = [...this.listeners.keys()];
    const greet = (): void => {
      this.heard = new Set(channels);
      for (const channel of channels) this.greeters.get(channel)?.();
    };
    // Without the right to subscribe, the heartbeat still finds everything.
    client.subscribe(...channels).then(greet, (error: Error) => {
      if (isRefusal(error)) client.disconnect();
    });
  }
}
