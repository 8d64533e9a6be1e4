// Scans Redis for the keys of a slow limit that is new to the fleet, or has been lowered. Some of them
// may be spent already, with no notice to tell the other nodes so. A node that has missed
// notices makes the same scan, for itself alone.

import { randomUUID } from 'node:crypto';
import { DAY, MILLISECOND, MINUTE } from '../../core/clock.ts';
import type { Limit } from '../../core/limit.ts';
import type { BackendListener } from '../fleet/backend.ts';
import { isDenied, isRefusal, kindOf } from './errors.ts';
import type { HeartbeatHost } from './heartbeat.ts';
import { digestOf } from './keys.ts';
import type { Shard } from './shard.ts';

// Each scan reads all of Redis's key names, so more limits than this share a single scan.
const MAX_SEPARATE_SCANS = 16;

export class Survey {
  private begun = new WeakSet<Shard>();
  /** How often this node has missed notices, and how many of those times each shard's last scan covers. */
  private misses = 0;
  private readonly covered = new WeakMap<Shard, number>();
  private readonly running = new WeakSet<Shard>();

  constructor(
    private readonly host: HeartbeatHost,
    private readonly listener: BackendListener,
  ) {}

  /** The limits have changed. Redis remembers finished scans, so only new ones take any time. */
  restart(): void {
    this.begun = new WeakSet();
  }

  /** This node has missed notices, so the fleet's finished scans are no use to it. */
  repeatAlone(): void {
    this.misses++;
    this.restart();
  }

  /** `tag` is one that the shard serves. */
  async begin(shard: Shard, tag: number): Promise<void> {
    if (this.begun.has(shard) || this.running.has(shard) || shard.state !== 'up') return;
    this.begun.add(shard);
    this.running.add(shard);
    // What is spent under any plan shows as spent under the smallest.
    const smallestLast = this.host.limits.slow().sort((a, b) => b.capacity - a.capacity);
    const limits = [...new Map(smallestLast.map((limit) => [limit.id, limit])).values()];
    const scans = limits.length > MAX_SEPARATE_SCANS ? [limits] : limits.map((limit) => [limit]);
    const { misses } = this;
    try {
      for (const group of scans) await this.scan(group, shard, tag, '');
      if (misses === (this.covered.get(shard) ?? 0)) return;
      for (const group of scans) await this.scan(group, shard, tag, randomUUID());
      this.covered.set(shard, misses);
    } catch (caught) {
      // SCAN is an optional right. After any other fault, the next heartbeat tries again.
      const error = caught as Error;
      if (isDenied(error)) return;
      if (isRefusal(error)) this.listener.events.redisFailed(kindOf(error));
      this.begun.delete(shard);
    } finally {
      this.running.delete(shard);
    }
  }

  /** Scans with the same `owner` share a cursor. The fleet's is empty. */
  private async scan(
    limits: readonly Limit[],
    shard: Shard,
    tag: number,
    owner: string,
  ): Promise<void> {
    const { names, scripts } = this.host;
    const numbers = limits.map(({ id, capacity }) => `${id} ${capacity}`).sort();
    const name = digestOf(numbers.join('\n') + owner);
    const longest = limits.reduce((most, { recoveryTime }) => Math.max(most, recoveryTime), 0);
    const lifeMs = `${Math.ceil(Math.min(longest, owner ? MINUTE : 365 * DAY) / MILLISECOND)}`;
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
      await this.listener.repairs.discovered(accounts, owner === '');
    }
  }
}
