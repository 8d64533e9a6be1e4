// Posts this node's notices to a log in Redis, and receives those of other nodes. They come at once
// through a subscription, and are read from the log when a heartbeat shows that some were missed.
// The log keeps only the latest, so a node that comes too late for some scans the keys instead.

import { MILLISECOND } from '../../core/clock.ts';
import type { BackendListener, Notice } from '../fleet/backend.ts';
import type { HeartbeatHost } from './heartbeat.ts';
import type { Shard } from './shard.ts';
import { Subscriber } from './subscriber.ts';

// Redis takes no later expiry in a script's numbers.
const LATEST_EXPIRY_MS = 9e12;

/** `excess` is how many records the log has beyond its bound. */
type Page = [upTo: number, records: Buffer, hasMissed: number, excess: number];

export class NoticeLog {
  private readonly key: string;
  private isWanted = false;
  /** The numbers of the last notice that was heard, and of the last that there is. */
  private heardUpTo = 0;
  private last = 0;
  private isTrimming = false;
  private reading: Promise<void> | undefined = undefined;

  constructor(
    private readonly host: HeartbeatHost,
    private readonly listener: BackendListener,
    private readonly subscriber: Subscriber,
    /** Called when notices that this node has not heard are no longer in the log. */
    private readonly onMissed: () => void,
  ) {
    this.key = host.names.own(0, 'notices');
  }

  get upToDate(): boolean {
    return !this.isWanted || this.heardUpTo >= this.last;
  }

  /** Only a node with a slow or periodic limit listens. One with a new slow limit hears everything again. */
  want(isWanted: boolean, fromTheStart: boolean): void {
    this.isWanted = isWanted;
    if (fromTheStart) this.rewind();
  }

  rewind(): void {
    this.heardUpTo = 0;
  }

  /** A heartbeat has given the number of the last notice, which is 0 if there is no log. */
  sawLast(shard: Shard, last: number): void {
    if (last < this.last) this.rewind();
    if (last === 0 && this.last > 0) this.listener.repairs.noticesLost();
    this.last = last;
    if (!this.isWanted) return;
    this.subscriber.listen(shard, this.key, (message) => this.onMessage(message));
    this.catchUp(shard);
  }

  catchUp(shard: Shard): Promise<void> {
    this.reading ??= this.read(shard)
      // The next heartbeat tries again.
      .catch(() => {})
      .finally(() => {
        this.reading = undefined;
      });
    return this.reading;
  }

  async post(shard: Shard, notices: readonly Notice[]): Promise<void> {
    const records = notices.map(({ keepUntil, at, subject, text }) => {
      const endsMs = Math.min(Math.ceil(keepUntil / MILLISECOND), LATEST_EXPIRY_MS);
      return [endsMs, at, subject, text].join('\t');
    });
    const text = [Subscriber.channelOf(this.key, shard), ...records].join('\n');
    this.trim(shard, (await this.run(shard, 'post', text)) as number);
  }

  close(): void {
    this.isWanted = false;
  }

  private async read(shard: Shard): Promise<void> {
    while (!this.upToDate) {
      const from = this.heardUpTo;
      const [upTo, records, hasMissed, excess] = (await this.run(shard, 'read', `${from}`)) as Page;
      this.hear(`${records}`);
      if (hasMissed) this.onMissed();
      if (upTo <= from) this.last = from;
      else if (this.heardUpTo >= from) this.heardUpTo = Math.max(this.heardUpTo, upTo);
      if (this.upToDate) this.trim(shard, excess);
    }
  }

  /** Nodes of an earlier version let the log grow further, so cut it down a page at a time. */
  private async trim(shard: Shard, excess: number): Promise<void> {
    if (this.isTrimming) return;
    this.isTrimming = true;
    while (excess > 0 && this.isWanted) {
      // After a fault, the next post or read begins again.
      excess = (await this.run(shard, 'trim', '').catch(() => 0)) as number;
    }
    this.isTrimming = false;
  }

  private run(shard: Shard, verb: string, text: string): Promise<unknown> {
    const { scripts, clock } = this.host;
    const nowMs = Math.floor(clock.scriptTime() / MILLISECOND);
    const input = Buffer.from(`${verb} ${nowMs} ${text}`);
    return shard.work({ script: scripts.notices, keys: [this.key], input });
  }

  private hear(records: string): void {
    for (const record of records.split('\n').filter(Boolean)) {
      const [endsMs, at, subject = '', text = ''] = record.split('\t');
      const keepUntil = Number(endsMs) * MILLISECOND;
      try {
        this.listener.repairs.heard({ keepUntil, at: Number(at), subject, text });
      } catch {
        this.listener.events.redisFailed('unreadable');
      }
    }
  }

  private onMessage(message: string): void {
    const [head = '', before, last] = /^(\d+) (\d+)\n/.exec(message) ?? [];
    if (head === '') return;
    this.hear(message.slice(head.length));
    if (Number(before) === this.heardUpTo) this.heardUpTo = Number(last);
  }
}
