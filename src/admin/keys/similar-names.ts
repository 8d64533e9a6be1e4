import { distance } from 'fastest-levenshtein';
import { loneValueOf, withoutMark } from '../../core/key.ts';
import type { Context } from '../api/call.ts';
import { forEachOf } from '../customers/scan.ts';
import type { LimitKey } from './recent-callers.ts';

const MAX_OFFERED = 5;

/** The names that a mistyped one may have been meant as, the nearest first. */
export async function similarNames(
  { listed, live }: Context,
  typed: string,
  seen: readonly LimitKey[],
): Promise<string[]> {
  const text = withoutMark(typed.trim());
  const wanted = text.toLowerCase();
  const mostEdits = Math.min(2, Math.floor(wanted.length / 4));
  const near = new Map<string, number>();
  const consider = (name: string | undefined): void => {
    if (!name || name === text || Math.abs(name.length - text.length) > mostEdits) return;
    const edits = distance(name.toLowerCase(), wanted);
    if (edits <= mostEdits) near.set(name, edits);
  };
  for (const { consumer, tenant } of listed.consumers()) [consumer, tenant].forEach(consider);
  for (const { key } of seen) consider(loneValueOf(key));
  await forEachOf(live.map, 'tenant', consider);
  await forEachOf(live.map, 'consumer', consider);
  return [...near]
    .sort(([, a], [, b]) => a - b)
    .slice(0, MAX_OFFERED)
    .map(([name]) => name);
}
