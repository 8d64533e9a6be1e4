import type { Limit } from '../../core/limit.ts';
import { type Backend, isSlow } from './backend.ts';
import type { FleetOptions } from './options.ts';

// Nodes that restart together need this long to show up again.
const TRUST_MEMORY_MS = 4000;

/** Knows the limits that this node has, and how many nodes have each. */
export class Census {
  private readonly onNodes: FleetOptions['onNodes'];
  private readonly remembered: ReadonlyMap<string, number>;
  private readonly minNodes: number;
  private readonly declared = new Set<{ limits: readonly Limit[] }>();
  private byId = new Map<string, Limit>();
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
    return [...this.byId.values()].some((limit) => isSlow(limit) && this.nodesWith(limit) > 1);
  }

  /** Until a limit has been counted, every node may have it. */
  nodesWith({ name }: Limit): number {
    return Math.max(this.minNodes, this.counts.get(name) ?? this.backend.nodes);
  }

  /** One of this node's limits with that id, whatever its numbers. */
  limitWith(id: string): Limit | undefined {
    return this.byId.get(id);
  }

  declare(limits: readonly Limit[]): () => void {
    const declaration = { limits };
    this.declared.add(declaration);
    this.useDeclared();
    return () => this.declared.delete(declaration) && this.useDeclared();
  }

  recount(): void {
    const now = performance.now();
    this.reachedAt = Math.min(this.reachedAt, now);
    const isEarly = now < this.reachedAt + TRUST_MEMORY_MS;
    const before = this.counts;
    this.counts = new Map();
    for (const { name } of this.byId.values()) {
      const counted = this.backend.nodesWith(name) ?? before.get(name);
      const least = (isEarly && this.remembered.get(name)) || 1;
      if (counted !== undefined) this.counts.set(name, Math.max(counted, least));
    }
    if ([...this.counts].some(([name, count]) => before.get(name) !== count)) {
      this.onNodes?.(Object.fromEntries(this.counts));
    }
  }

  private useDeclared(): void {
    const limits = [...this.declared].flatMap(({ limits }) => limits);
    // Where one plan's variant is slow, that is the one that counts.
    limits.sort((a, b) => a.recoveryTime - b.recoveryTime);
    this.byId = new Map(limits.map((limit) => [limit.id, limit]));
    this.backend.useLimits(limits);
  }
}
