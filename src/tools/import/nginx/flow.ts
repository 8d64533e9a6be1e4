import { always, type Choices, mapOutcomes } from '../selection/choices.ts';
import { all, type Directive, inherited } from './directive.ts';
import { choicesIn, type Location, locationFor } from './locations.ts';

/** The way through nginx that the requests of one location take. */
export interface Flow {
  /** The location that their path selects. */
  readonly location: Location;
  /**
   * The locations whose limits and access rules apply: that one, and then each that `try_files`
   * leads to. There are none if nginx answers before it checks limits.
   */
  readonly stages: readonly Location[];
}

export function flowsIn(server: Location): Choices<Flow> {
  if (answersAtOnce(server)) return always({ location: server, stages: [] });
  const choices = choicesIn(server);
  const known = new Map<Location, Flow>();
  return mapOutcomes(choices, (location) => {
    const flow = known.get(location) ?? { location, stages: stagesOf(location, server, choices) };
    known.set(location, flow);
    return flow;
  });
}

/** `return` and redirects belong to an earlier phase than limits. */
function answersAtOnce({ block }: Location): boolean {
  for (const directive of block) {
    if (directive.name === 'return' || redirectsAll(directive)) return true;
    const steps = directive.name === 'if' ? (directive.block ?? []) : [directive];
    if (steps.some(skipsTheRest)) return false;
  }
  return false;
}

const skipsTheRest = ({ name, args }: Directive): boolean =>
  name === 'break' || (name === 'rewrite' && /^(last|break)$/.test(args[2] ?? ''));

export const isRedirect = ({ args: [, to = '', flag = ''] }: Directive): boolean =>
  /^(redirect|permanent)$/.test(flag) || /^(https?:\/\/|\$scheme)/.test(to);

export const matchesEveryPath = (regex: string): boolean =>
  /^\^?\/?((\.\*|\(\/?\.\*\))\$?)?$/.test(regex);

const redirectsAll = (directive: Directive): boolean =>
  directive.name === 'rewrite' &&
  isRedirect(directive) &&
  matchesEveryPath(directive.args[0] ?? '');

/** A gateway has no files, so `try_files` always comes to its last entry. */
function stagesOf(first: Location, server: Location, choices: Choices<Location>): Location[] {
  if (isInternal(first)) return [];
  const stages: Location[] = [];
  let next: Location | undefined = first;
  while (next && !stages.includes(next) && !answersAtOnce(next)) {
    stages.push(next);
    const fallback: string = all(next.block, 'try_files')[0]?.args.at(-1) ?? '';
    next = fallback.startsWith('/')
      ? locationFor(choices, fallback.replace(/[?$].*/s, ''))
      : namedLocation(server, fallback);
  }
  return stages;
}

export const isInternal = ({ context }: Location): boolean =>
  inherited(context, 'internal').length > 0;

export const namedLocation = (server: Location, name: string): Location | undefined =>
  server.nested.find(({ modifier, path }) => modifier === '@' && `@${path}` === name);
