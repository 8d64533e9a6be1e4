// Scans Redis for the keys of a slow limit that is new to the fleet, or has been lowered. Some of them
// may be spent already, with no notice to tell the other nodes so.

import { hash } from 'node:crypto';
import { DAY, MILLISECOND } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import type { BackendListener } from '../fleet/backend.ts';
import { adviceFor } from './errors.ts';
import type { HeartbeatHost } from './heartbeat.ts';
import type { Shard } from './shard.ts';

// Each scan reads all of Redis's key names, so more limits than this share a single scan.
const MAX_SEPARATE_SCANS = 16;

export class Survey {
  private begun = new WeakSet<Shard>();

  constructor(
    private readonly host: HeartbeatHost,
    private readonly listener: BackendListener,
  ) {}

  /** The limits have changed. Redis remembers finished scans, so only new ones take any time. */
  restart(): void {
    this.begun = new WeakSet();
  }

  /** `tag` is one that the shard serves. */
  async begin(shard: Shard, tag: number): Promise<void> {
    if (this.begun.has(shard) || shard.state !== 'up') return;
    this.begun.add(shard);
    // What is spent under any plan shows as spent under the smallest.
    const smallestLast = this.host.limits.slow().sort((a, b) => b.capacity - a.capacity);
    const limits = [...new Map(smallestLast.map((limit) => [limit.id, limit])).values()];
    const scans = limits.length > MAX_SEPARATE_SCANS ? [limits] : limits.map((limit) => [limit]);
    try {
      for (const group of scans) await this.scan(group, shard, tag);
    } catch (error) {
      // SCAN is an optional right. After any other fault, the next heartbeat tries again.
      if (!adviceFor(error as Error)) this.begun.delete(shard);
    }
  }

  private async scan(limits: readonly Limit[], shard: Shard, tag: number): Promise<void> {
    const { names, scripts } = this.host;
    const numbers = limits.map(({ id, capacity }) => `${id} ${capacity}`).sort();
    const name = hash('sha256', numbers.join('\n'), 'base64url').slice(0, 11);
    const longest = limits.reduce((most, { recoveryTime }) => Math.max(most, recoveryTime), 0);
    const lifeMs = `${Math.ceil(Math.min(longest, 365 * DAY) / MILLISECOND)}`;
    const pattern = names.patternFor(limits.length === 1 ? limits[0] : undefined);
    const request = {
      script: scripts.survey,
      keys: [names.own(tag, `survey.${name}`)],
      input: Buffer.from(JSON.stringify([pattern, lifeMs])),
    };
    const byId = new Map(limits.map((limit) => [limit.id, limit]));
    for (;;) {
      const found = (await shard.ask(request, true)) as Buffer[] | null;
      if (found === null) return;
      const accounts = found.flatMap((each) => names.accountIn(`${each}`, byId) ?? []);
      await this.listener.repairs.discovered(accounts);
    }
  }
}
