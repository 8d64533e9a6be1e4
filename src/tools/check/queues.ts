// Finds fair queues that are valid, but cannot do what their author meant.

import { isDeepStrictEqual } from 'node:util';
import { MATCH_KEYS, type Match } from '../../policy/match.ts';
import type { Rule } from '../../policy/rule.ts';

export function* warningsAboutQueues(queues: readonly Rule[]): Generator<string> {
  for (const [i, queue] of queues.entries()) {
    const earlier = queues.slice(0, i).find((each) => takesAllOf(each, queue));
    if (earlier === undefined) continue;
    yield `limits.${queue.limit.name}: never applies, as the earlier queue ${earlier.limit.name} matches all that it does. Put the narrower one first`;
  }
}

/** A shadow neither takes another queue's requests nor loses its own. A plan that lifts a queue passes none on. */
function takesAllOf(earlier: Rule, later: Rule): boolean {
  if (earlier.limit.shadow || later.limit.shadow) return false;
  return (
    later.match.every((match) => earlier.match.some((wider) => covers(wider, match))) &&
    earlier.except.every((match) => later.except.some((wider) => covers(wider, match)))
  );
}

/** True only where that is plain: each condition of the wider one is written in the other too. */
function covers(wider: Match, match: Match): boolean {
  return MATCH_KEYS.every((key) => {
    if (wider[key] === undefined) return true;
    if (key !== 'path') return isDeepStrictEqual(wider[key], match[key]);
    return match.path?.every(({ text }) => wider.path?.some((each) => isUnder(text, each.text)));
  });
}

function isUnder(path: string, pattern: string): boolean {
  return path === pattern || (pattern.endsWith('/*') && path.startsWith(pattern.slice(0, -1)));
}
