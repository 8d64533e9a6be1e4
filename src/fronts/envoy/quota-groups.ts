import type { Descriptor, JsonObject } from './messages.ts';

const [BACKEND, MODEL] = ['backend_name', 'model_name_override'];

function backendOf({ entries }: Descriptor): JsonObject | undefined {
  const [backend = '', model = ''] = [BACKEND, MODEL].map(
    (name) => entries.findLast(({ key }) => key === name)?.value,
  );
  return backend || model ? { [BACKEND]: backend, [MODEL]: model } : undefined;
}

/** The descriptors of one backend and model are a group. Any other is in a group with its equals. */
function groupOf(descriptor: Descriptor): string {
  return JSON.stringify(
    backendOf(descriptor) ?? descriptor.entries.map(({ key, value }) => [key, value]),
  );
}

/**
 * The quota descriptors of one call. A group is spent when any of its members is over, and the call
 * is refused only when every group is, since the proxy can send it to another model.
 */
export class QuotaGroups {
  /** For each descriptor, its group if it is a quota descriptor. */
  private readonly groups: (string | undefined)[];
  private readonly spent = new Set<string | undefined>();

  constructor(
    private readonly descriptors: readonly Descriptor[],
    inQuota: readonly boolean[],
    private readonly over: readonly boolean[],
  ) {
    this.groups = descriptors.map((descriptor, i) =>
      inQuota[i] ? groupOf(descriptor) : undefined,
    );
    for (const [i, group] of this.groups.entries()) if (group && over[i]) this.spent.add(group);
  }

  get allSpent(): boolean {
    return this.groups.every((group) => group === undefined || this.spent.has(group));
  }

  /** Whether the descriptor at this place has room, and so has the rest of its group. */
  isOpen(place: number): boolean {
    return !this.over[place] && !this.spent.has(this.groups[place]);
  }

  /** Each backend and model that still has room, once. */
  passedBackends(): JsonObject[] {
    const open = this.descriptors.filter((_, place) => this.isOpen(place));
    const byGroup = new Map(open.map((descriptor) => [groupOf(descriptor), backendOf(descriptor)]));
    return [...byGroup.values()].filter((backend) => backend !== undefined);
  }
}
