import { hash } from 'node:crypto';
import { DAY, MILLISECOND } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import type { BackendListener } from '../fleet/backend.ts';
import { mendFor } from './errors.ts';
import type { HeartbeatHost } from './heartbeat.ts';
import type { Shard } from './shard.ts';

/**
 * Finds the keys of a slow limit that is new to the fleet, or has been lowered. Some may be spent
 * already, with no notice to say so.
 */
export class Survey {
  private limits: Limit[] = [];
  private begun = new WeakSet<Shard>();

  constructor(
    private readonly host: HeartbeatHost,
    private readonly listener: BackendListener,
  ) {}

  useLimits(slow: readonly Limit[]): void {
    // What is spent under any plan shows as spent under the smallest.
    const smallestLast = slow.toSorted((a, b) => b.capacity - a.capacity);
    this.limits = [...new Map(smallestLast.map((limit) => [limit.id, limit])).values()];
    this.begun = new WeakSet();
  }

  /** `tag` is one that the shard serves. */
  async begin(shard: Shard, tag: number): Promise<void> {
    if (this.begun.has(shard) || shard.state !== 'up') return;
    this.begun.add(shard);
    try {
      for (const limit of this.limits) await this.goThrough(limit, shard, tag);
    } catch (error) {
      // SCAN is an optional right. After any other fault, the next heartbeat tries again.
      if (!mendFor(error as Error)) this.begun.delete(shard);
    }
  }

  private async goThrough(limit: Limit, shard: Shard, tag: number): Promise<void> {
    const { names, scripts } = this.host;
    const name = hash('sha256', `${limit.id} ${limit.capacity}`, 'base64url').slice(0, 11);
    const lifeMs = `${Math.ceil(Math.min(limit.recoveryTime, 365 * DAY) / MILLISECOND)}`;
    const request = {
      script: scripts.survey,
      keys: [names.own(tag, `survey.${name}`)],
      input: Buffer.from(JSON.stringify([names.patternFor(limit), lifeMs])),
    };
    for (;;) {
      const found = (await shard.ask(request, true)) as Buffer[] | null;
      if (found === null) return;
      const keys = found.map((each) => names.keyIn(`${each}`, limit));
      await this.listener.discovered(keys.map((key) => ({ limit, key })));
    }
  }
}
