// Kong signs a caller in before it counts the request, unless a plugin's `ordering` turns that round.

import type { Plugin } from './declared.ts';
import { LIMITERS } from './quota.ts';

const SIGN_INS = ['key-auth', 'jwt'];

const namesIn = ({ entity }: Plugin, side: 'before' | 'after'): string[] =>
  entity.child('ordering').child(side).texts('access');

export const runsBefore = (first: Plugin, second: Plugin): boolean =>
  namesIn(first, 'before').includes(second.name) || namesIn(second, 'after').includes(first.name);

/** Only the order of a limiter and a plugin for signing in is carried over. */
export function hasOtherOrdering(plugin: Plugin): boolean {
  const ordering = plugin.entity.child('ordering');
  const partners = LIMITERS.includes(plugin.name)
    ? SIGN_INS
    : SIGN_INS.includes(plugin.name)
      ? LIMITERS
      : [];
  return ordering.keys().some(
    (side) =>
      (side !== 'before' && side !== 'after') ||
      ordering
        .child(side)
        .keys()
        .some((phase) => phase !== 'access') ||
      namesIn(plugin, side).some((name) => !partners.includes(name)),
  );
}
