import { isFallbackPart, withoutMark } from '../core/key.ts';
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
    const all = largestOf(lists[list], Number.POSITIVE_INFINITY);
    return (distinct && list !== 'turnedAway' ? onePerClient(all) : all).slice(0, count);
  };
  return {
    windowSeconds: WINDOW_SECONDS,
    refused: ranked('refused'),
    wouldRefuse: ranked('wouldRefuse'),
    turnedAway: ranked('turnedAway'),
    heaviest: ranked('heaviest'),
  };
}

/** Keeps each client's first entry, so that one under many limits cannot fill a list. */
function onePerClient(ranked: readonly TopKey[]): TopEntry[] {
  const clients = new Map<string, TopKey & { otherLimits: number }>();
  for (const entry of ranked) {
    const client = isFallbackPart(entry.key) ? withoutMark(entry.key) : entry.key;
    const first = clients.get(client);
    if (first) first.otherLimits++;
    else clients.set(client, { ...entry, otherLimits: 0 });
  }
  return [...clients.values()];
}
