import { forEachPaced } from '../../core/pace.ts';
import type { ReplicatedMap } from '../../core/replicated-map.ts';
import type { Kind } from '../../customers/records.ts';
import type { PageQuery } from '../api/inputs.ts';

/** Keeps the first page of the names that it is offered, in order, without sorting them all. */
export class PageOfNames {
  private names: string[] = [];
  private last: string | undefined = undefined;
  private readonly size: number;

  constructor(private readonly query: PageQuery) {
    this.size = query.limit;
  }

  /** `more` gives further text that a search may find it by. */
  offer(name: string, more?: () => string): void {
    const { search, after = '' } = this.query;
    if (name <= after || (this.last !== undefined && name >= this.last)) return;
    if (search && !name.toLowerCase().includes(search) && !more?.().toLowerCase().includes(search))
      return;
    if (this.names.push(name) > 2 * this.size + 2) this.trim();
  }

  /** `next` is the `after` of the next page. */
  finish(): { names: string[]; next: string | null } {
    this.trim();
    const names = this.names.slice(0, this.size);
    return { names, next: this.names.length > this.size ? (names.at(-1) as string) : null };
  }

  private trim(): void {
    this.names = [...new Set(this.names)].sort().slice(0, this.size + 1);
    this.last = this.names[this.size];
  }
}

export function forEachOf(
  map: ReplicatedMap,
  kind: Kind,
  visit: (name: string, text: string) => void,
): Promise<void> {
  return forEachPaced(map.entries.values(), (entry) => {
    const { id, text } = entry;
    if (text && id.startsWith(kind) && !map.hasLapsed(entry))
      visit(id.slice(kind.length + 1), text);
  });
}
