// nginx runs the `if`, `return`, `rewrite` and `break` of a block in order, before it checks any
// limit. This works out what they do to which requests.

import { always, type Choices, chain } from '../selection/choices.ts';
import { TooComplexError, where } from '../selection/condition.ts';
import { includes, prefix } from '../selection/pattern.ts';
import { regexOf, widerRegex } from '../selection/regex.ts';
import { all, type Block, type Directive } from './directive.ts';
import { isRedirect, matchesEveryPath } from './flow.ts';
import { conditionOf } from './if-conditions.ts';
import { isPass, type Location } from './locations.ts';
import type { Variables } from './variables.ts';

const MAX_STEPS = 1000;

/** The start of a path, and what takes its place. */
export interface PrefixSwap {
  readonly from: string;
  readonly to: string;
}

export interface Effect {
  /** The `return` or `rewrite` that answers the request, or sends it where a route cannot. */
  readonly stoppedBy?: Directive | undefined;
  /** The `proxy_pass` of an `if`, which takes the place of the location's. */
  readonly pass?: Directive | undefined;
  /** Whether an `if` held. nginx then forgets the location's `try_files`. */
  readonly isInIf?: boolean | undefined;
  readonly swap?: PrefixSwap | undefined;
}

const isStep = ({ name }: Directive): boolean => /^(return|rewrite|break)$/.test(name);

/**
 * The `if`s of a block that bear on where a request goes. The last one that holds replaces the
 * location, so even an empty one undoes `try_files`, or the `proxy_pass` of an earlier `if`.
 */
export function decisiveIfs(block: Block): Directive[] {
  const ifs = all(block, 'if');
  const isUndone =
    all(block, 'try_files').length > 0 || ifs.some((each) => each.block?.some(isPass));
  return isUndone ? ifs : ifs.filter((each) => each.block?.some(isStep));
}

/** An `if` that a policy cannot test counts as false here. guards.ts refuses its requests. */
export function effectsOf(location: Location, variables: Variables): Choices<Effect> {
  const run = (steps: Block, effect: Effect): Choices<Effect> => {
    const [step, ...rest] = steps;
    if (!step || step.name === 'break') return always(effect);
    if (step.name === 'return') return always({ stoppedBy: step });
    if (step.name === 'if') {
      const body = step.block ?? [];
      const inside = { pass: body.find(isPass), isInIf: true };
      return chain(conditionOf(step, variables) ?? always(false), (holds) =>
        holds ? run([...body.filter(isStep), ...rest], inside) : run(rest, effect),
      );
    }
    const swap = swapOf(step, location);
    if (swap) return always({ ...effect, swap });
    const [source = ''] = step.args;
    if (matchesEveryPath(source)) return always({ stoppedBy: step });
    const when = where('path', [regexOf(source) ?? widerRegex(source)]);
    return [{ when, outcome: { stoppedBy: step } }, ...run(rest, effect)];
  };
  const ifs = new Set(decisiveIfs(location.block));
  const steps = location.block.filter((each) => isStep(each) || ifs.has(each));
  if (steps.length > MAX_STEPS) throw new TooComplexError();
  return run(steps, {});
}

/** For a rewrite such as `^/api/(.*)$ /v2/$1 break`, if it takes every request of the location. */
function swapOf(rewrite: Directive, location: Location): PrefixSwap | undefined {
  const [pattern = '', replacement = '', flag] = rewrite.args;
  // After a rewrite in a server, nginx goes on to choose a location by the new path.
  const isServer = location.path === '';
  if (flag !== 'break' || isRedirect(rewrite) || isServer) return undefined;
  const [, start, optionalSlash, slash] =
    /^\^?(\/[\w/-]*?)(\/\?)?\((\/\??)?\.\*\)\$?$/.exec(pattern.replaceAll('\\/', '/')) ?? [];
  const to = /^((?:\/[\w/.-]*)?)\$1$/.exec(replacement)?.[1];
  if (start === undefined || to === undefined) return undefined;
  const from = optionalSlash ? `${start}/` : start;
  const needed = slash === '/' ? `${start}/` : start;
  const takesAll =
    `${location.path}/` === needed ||
    (location.pattern !== undefined && includes(prefix(needed), location.pattern));
  return takesAll ? { from, to } : undefined;
}
