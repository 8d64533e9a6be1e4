// Keeps callers without a key or a token out of the routes that needed one.

import type { Findings } from '../findings.ts';
import { always, type Choices, chain, mapOutcomes } from '../selection/choices.ts';
import { mayOverlap, methodIn, where } from '../selection/condition.ts';
import { withHeadApart } from '../selection/head.ts';
import { scopeOf } from '../selection/scope.ts';
import { type Access, ANONYMOUS } from './access.ts';
import type { Route } from './declared.ts';
import { type DenyRules, EVERY_REQUEST, NO_REQUEST } from './deny-rules.ts';
import type { RoutePath, RouteTable } from './router.ts';

const UNAUTHORIZED = 401;
const CONSUMER_HEADERS = [
  'X-Consumer-ID',
  'X-Consumer-Username',
  'X-Consumer-Custom-ID',
  'X-Consumer-Groups',
  'X-Credential-Identifier',
];

/** The settings that ask for a key or a token. Where `public` cannot list the open routes, a limit does it. */
export function closeToUnknownCallers(
  table: RouteTable,
  access: Access,
  limitsGuesses: boolean,
  denyRules: DenyRules,
  findings: Findings,
): Record<string, unknown> | undefined {
  const [plugin] = access.instances;
  if (!plugin) return undefined;
  const { place } = plugin.entity;
  refuseForgedConsumers(place, denyRules, findings);

  const byRoute = chain<RoutePath | undefined, boolean | undefined>(table, (routePath) =>
    routePath ? openOn(routePath.route, access) : always(undefined),
  );
  const isOpen = mapOutcomes(withHeadApart(byRoute, true, false), Boolean);
  if (!table.some(({ outcome }) => outcome && openOn(outcome.route, access) !== EVERY_REQUEST))
    return undefined;
  const open = scopeOf(isOpen, false, 'exact');
  if (!open || (open.isExact && open.keys.match && !open.keys.except))
    return { unknownCallers: 'refuse', public: open?.keys.match };

  if (limitsGuesses) {
    // What a limit of 0/s refuses is charged to no other limit, so only a 401 can count a guess.
    findings.lose(
      place,
      'so that guesses stay limited, an open route that has a closed one within it now needs a key: list its open paths in public',
    );
    const listed = scopeOf(withoutExceptions(isOpen), false, 'exact');
    const isPlain = listed?.isExact && !listed.keys.except;
    return { unknownCallers: 'refuse', public: isPlain ? listed.keys.match : undefined };
  }
  const anonymous = [{ when: ANONYMOUS, outcome: true }, ...NO_REQUEST];
  denyRules.carryOver(
    plugin,
    ({ route }) => chain(openOn(route, access), (isFree) => (isFree ? NO_REQUEST : anonymous)),
    { status: UNAUTHORIZED },
  );
  return undefined;
}

/** The requests of a route that need no key. */
function openOn(route: Route, access: Access): Choices<boolean> {
  if (!access.readsKeys(route) || access.anonymousOn(route)) return EVERY_REQUEST;
  const preflights = [{ when: methodIn(['OPTIONS']), outcome: true }];
  return access.skipsPreflights(route) ? [...preflights, ...NO_REQUEST] : NO_REQUEST;
}

function withoutExceptions(choices: Choices<boolean>): Choices<boolean> {
  return choices.map(({ when, outcome }, i) => ({
    when,
    outcome:
      outcome && !choices.slice(0, i).some((each) => !each.outcome && mayOverlap(each.when, when)),
  }));
}

/** Kong overwrote these headers, so an upstream may believe them. Weirgate would pass on a caller's own. */
function refuseForgedConsumers(place: string, denyRules: DenyRules, findings: Findings): void {
  findings.note(
    place,
    'the upstream gets X-Weirgate-Consumer, and neither X-Consumer-* nor X-Anonymous-Consumer',
  );
  const forged = CONSUMER_HEADERS.map((name) => ({
    when: where(`header:${name}`, [{ kind: 'present' }]),
    outcome: true,
  }));
  const cause = {
    label: 'forged-consumer',
    place,
    reason: 'only Kong could set these headers',
    remedy: 'make sure that no upstream believes them',
  };
  denyRules.closeRequests([...forged, ...NO_REQUEST], cause, true);
}
