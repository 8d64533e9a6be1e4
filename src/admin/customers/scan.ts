// Goes through a node's records, yielding to the event loop so that requests are not stalled.

import { forEachPaced } from '../../core/pace.ts';
import type { ReplicatedMap } from '../../core/replicated-map.ts';
import type { LiveCustomers } from '../../customers/live-customers.ts';
import type { Kind } from '../../customers/records.ts';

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

/** Leaves out those of the policy file. */
export async function storedConsumersOf(live: LiveCustomers, tenant: string): Promise<string[]> {
  const [names, written]: [string[], string] = [[], JSON.stringify(tenant)];
  if (live.consumersIn(tenant) === 0) return names;
  await forEachOf(live.map, 'consumer', (name, text) => {
    if (text.includes(written) && JSON.parse(text).tenant === tenant) names.push(name);
  });
  return names;
}
