import { always, type Choice, type Choices } from '../selection/choices.ts';
import { ALWAYS, both, type Condition, covers, mayOverlap, where } from '../selection/condition.ts';
import { accepts, is, type Pattern, prefix, subtree } from '../selection/pattern.ts';
import { regexOf, widerRegex } from '../selection/regex.ts';
import { all, type Block, type Context, type Directive, refuse } from './directive.ts';

type Modifier = '' | '=' | '^~' | '~' | '~*' | '@';

/** A location, or a server for the requests that are in none of its locations. */
export interface Location {
  readonly place: string;
  readonly modifier: Modifier;
  readonly path: string;
  /** Undefined for a named location. */
  readonly pattern: Pattern | undefined;
  /** Whether RE2 cannot take its regular expression, so that the pattern is a wider one. */
  readonly isApproximate?: boolean;
  readonly block: Block;
  readonly context: Context;
  readonly nested: readonly Location[];
}

export function serverLocation({ place, block = [] }: Directive, http: Block): Location {
  const context = [block, http];
  const nested = all(block, 'location').map((each) => locationOf(each, context));
  return { place, modifier: '', path: '', pattern: prefix(''), block, context, nested };
}

function locationOf(directive: Directive, around: Context): Location {
  const { place, args, block } = directive;
  const [, modifier = '', path = ''] =
    (args.length === 2 ? /^(=|\^~|~\*?) (.*)$/s : /^(=|\^~|~\*?|@|)(.+)$/s).exec(args.join(' ')) ??
    [];
  if (!block || args.length > 2 || path === '') {
    refuse(directive, 'write location PATH { }, with =, ^~, ~ or ~* before the path if need be');
  }
  const context = [block, ...around];
  const nested = all(block, 'location').map((each) => locationOf(each, context));
  const exact = patternOf(modifier, path);
  const isApproximate = !exact && modifier !== '@';
  const pattern = isApproximate ? widerRegex(path, modifier === '~*') : exact;
  return {
    place,
    modifier: modifier as Modifier,
    path,
    pattern,
    isApproximate,
    block,
    context,
    nested,
  };
}

function patternOf(modifier: string, path: string): Pattern | undefined {
  if (modifier.startsWith('~')) return regexOf(path, modifier === '~*');
  if (modifier === '@') return undefined;
  return modifier === '=' ? is(path) : prefix(path);
}

export const isRegex = ({ modifier }: Location): boolean => modifier.startsWith('~');

export const describeLocation = ({ modifier, path }: Location): string =>
  modifier === '@' ? `@${path}` : `${modifier} ${path || '/'}`.trim();

export const withNested = (location: Location): Location[] => [
  location,
  ...location.nested.flatMap(withNested),
];

export const isPass = ({ name }: Directive): boolean =>
  /^(proxy|fastcgi|uwsgi|scgi|grpc|memcached)_pass$/.test(name);

export const passOf = ({ block }: Location): Directive | undefined => block.find(isPass);

interface Found extends Choice<Location> {
  /** Whether the regular expressions of the blocks around it can no longer take the request. */
  readonly isFinal: boolean;
}

/**
 * nginx takes an exact location at once. Otherwise it searches within the longest prefix, and then
 * tries the regular expressions in order, unless that prefix has `^~`.
 */
export function choicesIn(parent: Location): Choices<Location> {
  return parent.nested.length === 0 ? always(parent) : search(parent);
}

function search(parent: Location): Found[] {
  // nginx looks for nothing but further regular expressions inside one.
  const usable = parent.nested.filter(
    (each) => each.pattern && (!isRegex(parent) || isRegex(each)),
  );
  const inside = (location: Location): Found[] =>
    narrowed(conditionOf(location, usable), search(location));
  const settled = (found: Found): Found => ({ ...found, isFinal: true });
  const exact = usable
    .filter(({ modifier }) => modifier === '=')
    .flatMap(inside)
    .map(settled);
  const regexes = usable.filter(isRegex).flatMap(inside).map(settled);
  const prefixes = usable
    .filter(({ pattern }) => pattern?.kind === 'prefix')
    .sort((a, b) => b.path.length - a.path.length);

  // What outranks the regular expressions goes before them, and the rest after.
  const before: Found[] = [];
  let after: Found[] = [];
  for (const location of prefixes) {
    const condition = conditionOf(location, usable);
    for (const found of inside(location)) {
      if (location.modifier !== '^~' && !found.isFinal) {
        after.push(found);
        continue;
      }
      // A longer prefix is taken in place of this one, and does yield to them.
      const longer = new Set(after.filter(({ when }) => mayOverlap(condition, when)));
      for (const each of longer) before.push(...narrowed(each.when, regexes), each);
      after = after.filter((each) => !longer.has(each));
      before.push(found);
    }
  }
  return [
    ...exact,
    ...before,
    ...regexes,
    ...after,
    { when: ALWAYS, outcome: parent, isFinal: false },
  ];
}

function narrowed(condition: Condition, list: readonly Found[]): Found[] {
  return list
    .filter(({ when }) => mayOverlap(condition, when))
    .map((found) => ({
      ...found,
      when: covers(condition, found.when) ? found.when : both(condition, found.when),
    }));
}

function conditionOf(location: Location, siblings: readonly Location[]): Condition {
  const { path, pattern } = location;
  // nginx redirects /api to a proxied /api/, so the two belong together.
  const takesBare =
    pattern?.kind === 'prefix' &&
    path.endsWith('/') &&
    passOf(location) &&
    !siblings.some((other) => !isRegex(other) && `${other.path}/` === path);
  return where('path', takesBare ? subtree(path) : [pattern as Pattern]);
}

export function locationFor(choices: Choices<Location>, path: string): Location | undefined {
  return choices.find(({ when }) =>
    when.every(({ patterns }) => patterns.some((pattern) => accepts(pattern, path))),
  )?.outcome;
}
