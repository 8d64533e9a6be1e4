// The limits that this process enforces. Limiters and policy reloads add and remove their own, and
// each change takes time only for the limits that it names.

import type { Limit } from '../../core/limit.ts';

/** A script call numbers its keys in 16 bits, and a concurrency limit takes two keys. */
export const MAX_LIMITS = 30_000;

/** What a declaration added that the node did not have before. */
export interface NewLimits {
  readonly hasNewName: boolean;
  readonly hasNewSlow: boolean;
}

/** Limits with one id keep their usage in one place. They differ in numbers, as plans do. */
interface Variants {
  readonly all: Limit[];
  slowest: Limit;
}

const slowerOf = (a: Limit, b: Limit): Limit => (b.recoveryTime >= a.recoveryTime ? b : a);

/** A limit is declared ahead of its plans. */
const firstOfEachName = (limits: readonly Limit[]): Iterable<Limit> =>
  new Map(limits.toReversed().map((limit) => [limit.name, limit])).values();

export class DeclaredLimits {
  private readonly byId = new Map<string, Variants>();
  private readonly usesByName = new Map<string, number>();
  /** By name, its limit in each declaration that stands, oldest first. Plans are left out. */
  private readonly defined = new Map<string, Limit[]>();
  private noticedCount = 0;

  /** Whether any is slow or periodic, so that the node must hear of what others do to its keys. */
  get needsNotices(): boolean {
    return this.noticedCount > 0;
  }

  get nameCount(): number {
    return this.usesByName.size;
  }

  names(): string[] {
    return [...this.usesByName.keys()];
  }

  /** Each limit as it was last defined, without the numbers of any plan or customer. */
  definitions(): Limit[] {
    return [...this.defined.values()].map((limits) => limits.at(-1) as Limit);
  }

  /** Every slow variant of every limit. */
  slow(): Limit[] {
    return [...this.byId.values()].flatMap(({ all }) => all.filter(({ isSlow }) => isSlow));
  }

  /** Gives the slowest variant, since one slow plan is a reason to guard the usage under all. */
  withId(id: string): Limit | undefined {
    return this.byId.get(id)?.slowest;
  }

  add(limits: readonly Limit[], areVariants: boolean): NewLimits {
    const newNames = new Set(
      limits.map(({ name }) => name).filter((name) => !this.usesByName.has(name)),
    );
    const total = this.nameCount + newNames.size;
    if (total > MAX_LIMITS) {
      throw new RangeError(`a Redis store takes at most ${MAX_LIMITS} limits, but got ${total}`);
    }
    const hasNewSlow = limits.some(({ id, isSlow }) => isSlow && !this.withId(id)?.isSlow);
    for (const limit of limits) {
      const variants = this.byId.get(limit.id) ?? { all: [], slowest: limit };
      variants.all.push(limit);
      variants.slowest = slowerOf(variants.slowest, limit);
      this.byId.set(limit.id, variants);
      this.count(limit, 1);
    }
    for (const limit of areVariants ? [] : firstOfEachName(limits)) {
      this.defined.set(limit.name, [...(this.defined.get(limit.name) ?? []), limit]);
    }
    return { hasNewName: newNames.size > 0, hasNewSlow };
  }

  /** Takes limits that were added, and have not been removed since. */
  remove(limits: readonly Limit[], areVariants: boolean): void {
    for (const limit of areVariants ? [] : firstOfEachName(limits)) {
      const defined = this.defined.get(limit.name) as Limit[];
      defined.splice(defined.lastIndexOf(limit), 1);
      if (defined.length === 0) this.defined.delete(limit.name);
    }
    for (const limit of limits) {
      const variants = this.byId.get(limit.id) as Variants;
      variants.all.splice(variants.all.indexOf(limit), 1);
      if (variants.all.length === 0) this.byId.delete(limit.id);
      else if (variants.slowest === limit) variants.slowest = variants.all.reduce(slowerOf);
      this.count(limit, -1);
    }
  }

  private count({ name, isSlow, sync }: Limit, change: 1 | -1): void {
    const uses = (this.usesByName.get(name) ?? 0) + change;
    if (uses > 0) this.usesByName.set(name, uses);
    else this.usesByName.delete(name);
    if (isSlow || sync === 'periodic') this.noticedCount += change;
  }
}
