// Knows which limits this node has, and how many nodes have each. In an outage a limit is divided by
// that number, so the counts err on the high side.

import type { Limit } from '../../core/limit.ts';
import type { Backend } from './backend.ts';
import { DeclaredLimits } from './declared-limits.ts';
import type { FleetOptions } from './options.ts';

// For this long, a count from before the restart is a floor, since other nodes may be restarting too.
const TRUST_MEMORY_MS = 4000;

export class Census {
  private readonly onNodes: FleetOptions['onNodes'];
  private readonly remembered: ReadonlyMap<string, number>;
  private readonly minNodes: number;
  private readonly limits = new DeclaredLimits();
  private counts: Map<string, number>;
  private reachedAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly backend: Backend,
    options: FleetOptions,
  ) {
    this.onNodes = options.onNodes;
    this.minNodes = Number(options.minNodes ?? 1);
    this.remembered = new Map(Object.entries(options.rememberedNodes ?? {}));
    this.counts = new Map(this.remembered);
  }

  /** Every live node, whatever its limits. */
  get fleetSize(): number {
    return Math.max(this.minNodes, this.backend.nodes);
  }

  get sharesSlowLimit(): boolean {
    return this.limits.slow().some((limit) => this.nodesWith(limit) > 1);
  }

  /** Until a limit's nodes have been counted, assume that every node has it. */
  nodesWith({ name }: Limit): number {
    return Math.max(this.minNodes, this.counts.get(name) ?? this.backend.nodes);
  }

  /** One of this node's limits with that id, whatever its numbers. */
  limitWith(id: string): Limit | undefined {
    return this.limits.withId(id);
  }

  /** Gives a function that withdraws the limits again. */
  declare(limits: readonly Limit[], areVariants: boolean): () => void {
    this.backend.useLimits(this.limits, this.limits.add(limits, areVariants));
    let declared = limits;
    return () => {
      this.limits.remove(declared, areVariants);
      declared = [];
      this.backend.useLimits(this.limits);
    };
  }

  /** Takes the counts of the latest heartbeat. */
  recount(): void {
    const now = performance.now();
    this.reachedAt = Math.min(this.reachedAt, now);
    const isEarly = now < this.reachedAt + TRUST_MEMORY_MS;
    const before = this.counts;
    this.counts = new Map();
    for (const name of this.limits.names()) {
      const counted = this.backend.nodesWith(name) ?? before.get(name);
      const least = (isEarly && this.remembered.get(name)) || 1;
      if (counted !== undefined) this.counts.set(name, Math.max(counted, least));
    }
    if ([...this.counts].some(([name, count]) => before.get(name) !== count)) {
      this.onNodes?.(Object.fromEntries(this.counts));
    }
  }
}
