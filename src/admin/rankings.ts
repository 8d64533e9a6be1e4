import { isFallbackPart, withoutMark } from '../core/key.ts';
import { numberOf } from '../core/money.ts';
import {
  LISTS,
  largestOf,
  type TopKey,
  type TopLists,
  WINDOW_SECONDS,
} from '../observe/top-keys.ts';
import type { TopQuery } from './api/inputs.ts';
import type { Top, TopEntry } from './api/node-answers.ts';

/** Puts the lists of several processes end to end. One of an older version may lack some. */
export function joinedLists(
  all: readonly (Partial<TopLists> | undefined)[],
  limit?: string,
): TopLists {
  const join = (list: keyof TopLists): TopKey[] =>
    all
      .flatMap((lists) => lists?.[list] ?? [])
      .filter((each) => (limit ?? each.limit) === each.limit);
  return Object.fromEntries(LISTS.map((list) => [list, join(list)])) as TopLists;
}

/** The answer to `/api/top`. */
export function rankingsOf(lists: TopLists, { count, distinct }: TopQuery): Top {
  const ranked = (list: keyof TopLists): TopEntry[] => {
    const all = largestOf(lists[list], Number.POSITIVE_INFINITY)
      .map((entry) => ({ ...entry, count: numberOf(entry, entry.count) }))
      .sort((a, b) => b.count - a.count);
    if (!distinct || list === 'turnedAway') return all.slice(0, count);
    const clients = onePerClient(all);
    // One request spends under many limits, each in its own unit, so tokens are not added up.
    if (list === 'heaviest') return clients.slice(0, count).map(({ total, ...entry }) => entry);
    return clients.sort((a, b) => b.total - a.total).slice(0, count);
  };
  return {
    windowSeconds: WINDOW_SECONDS,
    refused: ranked('refused'),
    wouldRefuse: ranked('wouldRefuse'),
    turnedAway: ranked('turnedAway'),
    heaviest: ranked('heaviest'),
  };
}

type Client = TopKey & { otherLimits: number; total: number };

/** Keeps each client's first entry, so that one under many limits cannot fill a list. */
function onePerClient(ranked: readonly TopKey[]): Client[] {
  const clients = new Map<string, Client>();
  for (const entry of ranked) {
    const name = isFallbackPart(entry.key) ? withoutMark(entry.key) : entry.key;
    const client = clients.get(name) ?? { ...entry, otherLimits: -1, total: 0 };
    clients.set(name, client);
    client.otherLimits++;
    client.total += entry.count;
  }
  return [...clients.values()];
}
