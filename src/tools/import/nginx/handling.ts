import { always, type Choices, mapOutcomes } from '../selection/choices.ts';
import { all, type Directive, inherited } from './directive.ts';
import { choicesIn, type Location, locationFor, passOf } from './locations.ts';

/** What nginx does with the requests of one location. */
export interface Handling {
  readonly location: Location;
  /** The locations whose limits it meets, in order. None if it is answered before limits are checked. */
  readonly stages: readonly Location[];
}

export function handlingsIn(server: Location): Choices<Handling> {
  if (answersAtOnce(server)) return always({ location: server, stages: [] });
  const choices = choicesIn(server);
  const known = new Map<Location, Handling>();
  return mapOutcomes(choices, (location) => {
    const handling = known.get(location) ?? {
      location,
      stages: stagesOf(location, server, choices),
    };
    known.set(location, handling);
    return handling;
  });
}

/** `return` and redirects belong to an earlier phase than limits. */
export function answersAtOnce({ block }: Location): boolean {
  for (const directive of block) {
    if (directive.name === 'return' || redirectsAll(directive)) return true;
    if (directive.name === 'break') return false;
    if (directive.name === 'rewrite' && /^(last|break)$/.test(directive.args[2] ?? ''))
      return false;
  }
  return false;
}

export const isRedirect = ({ args: [, to = '', flag = ''] }: Directive): boolean =>
  /^(redirect|permanent)$/.test(flag) || /^(https?:\/\/|\$scheme)/.test(to);

const redirectsAll = (directive: Directive): boolean =>
  directive.name === 'rewrite' &&
  isRedirect(directive) &&
  /^\^?\/?(\.\*|\(\.\*\))?\$?$/.test(directive.args[0] ?? '') &&
  !/^\^?\/?\$$/.test(directive.args[0] ?? '');

/** A gateway has no files, so `try_files` always comes to its last entry. */
function stagesOf(first: Location, server: Location, choices: Choices<Location>): Location[] {
  if (inherited(first.context, 'internal').length > 0) return [];
  const stages: Location[] = [];
  let next: Location | undefined = first;
  while (next && !stages.includes(next) && !answersAtOnce(next)) {
    stages.push(next);
    const fallback: string = passOf(next)
      ? ''
      : (all(next.block, 'try_files')[0]?.args.at(-1) ?? '');
    next = fallback.startsWith('/')
      ? locationFor(choices, fallback.replace(/[?$].*/s, ''))
      : namedLocation(server, fallback);
  }
  return stages;
}

export const namedLocation = (server: Location, name: string): Location | undefined =>
  server.nested.find(({ modifier, path }) => modifier === '@' && `@${path}` === name);
