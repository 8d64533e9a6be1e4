// The regular expressions among a route's paths.

import { type Pattern, prefix } from '../selection/pattern.ts';
import { type Regex, regexOf } from '../selection/regex.ts';

const withoutMarks = (written: string): string => written.replace(/^~?\^?/, '');

/** Kong ties a regex to the start of the path, in all of its alternatives. Undefined if RE2 lacks it. */
export function pathRegex(written: string): Regex | undefined {
  const source = withoutMarks(written);
  const plain = regexOf(`^${source}`);
  return plain?.isAnchored ? plain : regexOf(`^(?:${source})`);
}

/** The plain start of a path that cannot be read as a whole. All that it matches begins so. */
export function plainStartOf(written: string): Pattern {
  const source = withoutMarks(written);
  const start = /^\/[\w/-]*(?![?*{])/.exec(source)?.[0];
  return prefix(start === undefined || hasAlternatives(source) ? '/' : start);
}

export const pathRegexOrWider = (written: string): Pattern =>
  pathRegex(written) ?? plainStartOf(written);

/** Whether it has a `|` outside every group. */
function hasAlternatives(source: string): boolean {
  let depth = 0;
  return [...source.replace(/\\.|\[[^\]]*\]/gs, '')].some((character) => {
    depth += Number(character === '(') - Number(character === ')');
    return character === '|' && depth <= 0;
  });
}
