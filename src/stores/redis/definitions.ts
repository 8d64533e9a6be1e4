// Finds limits that another node defines differently under the same name. Such nodes read each other's
// usage by their own numbers, so neither limit holds. That is expected for the length of a rollout.

import { MILLISECOND, SECOND } from '../../core/clock.ts';
import { describeLimit, type Limit } from '../../core/limit.ts';
import type { BackendListener } from '../fleet/backend.ts';
import type { HeartbeatHost } from './heartbeat.ts';
import { digestOf } from './keys.ts';
import type { Shard } from './shard.ts';

const COMPARE_EVERY = 10 * SECOND;
const ROLLOUT_MS = 5 * 60_000;
// A definition that no node has had for this long is forgotten.
const LIFE_MS = 60_000;
const LIMITS_PER_CALL = 250;

/** A limit's place in the call, and how the other node describes it. */
type ConflictReply = [index: number, theirs: Buffer];

/** Everything that decides what stored usage means. */
const signatureOf = ({ id, capacity, refillTokens, refillTime, startsEmpty }: Limit): string =>
  digestOf(`${id} ${capacity} ${refillTokens} ${refillTime} ${startsEmpty}`);

function descriptionOf(limit: Limit): string {
  const zone = limit.followsCalendar ? ` in ${limit.id.split('@').at(-1)}` : '';
  const start = limit.startsEmpty ? ', start empty' : '';
  return `${limit.algorithm.name} ${describeLimit(limit)}${zone}${start}`;
}

export class Definitions {
  private comparedAt = 0;
  /** The names that were in conflict at the last comparison, and so have been reported. */
  private reported = new Set<string>();

  constructor(
    private readonly host: HeartbeatHost,
    private readonly listener: BackendListener,
  ) {}

  /** Called after each heartbeat, with Redis's time. */
  async compareIfDue(shard: Shard, now: number): Promise<void> {
    if (shard.heartbeat.nodes < 2 || Math.abs(now - this.comparedAt) < COMPARE_EVERY) return;
    this.comparedAt = now;
    const limits = this.host.limits.definitions();
    const inConflict = new Set<string>();
    for (let first = 0; first < limits.length; first += LIMITS_PER_CALL) {
      const page = limits.slice(first, first + LIMITS_PER_CALL);
      const conflicts = await this.compare(shard, page, now).catch(() => undefined);
      if (conflicts === undefined) return;
      for (const [index, theirs] of conflicts) {
        const limit = page[index] as Limit;
        inConflict.add(limit.name);
        this.report(limit, `${theirs}`);
      }
    }
    this.reported = inConflict;
  }

  private report(limit: Limit, theirs: string): void {
    this.listener.events.counted('conflicts', limit, 1);
    if (this.reported.has(limit.name)) return;
    this.reported.add(limit.name);
    this.listener.conflicted({ limit: limit.name, ours: descriptionOf(limit), theirs });
  }

  private compare(shard: Shard, limits: readonly Limit[], now: number): Promise<ConflictReply[]> {
    const { names, scripts } = this.host;
    const definitions = limits.map((limit) => [signatureOf(limit), descriptionOf(limit)]);
    const input = [Math.floor(now / MILLISECOND), LIFE_MS, ROLLOUT_MS, definitions];
    return shard.work({
      script: scripts.definitions,
      keys: limits.map(({ name }) => names.own(0, `definitions.${digestOf(name)}`)),
      input: Buffer.from(JSON.stringify(input)),
    }) as Promise<ConflictReply[]>;
  }
}
