import type { DenyRule } from '../deny-rule.ts';
import type { DraftLimit } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { NO_ROUTE, type Target } from '../routes.ts';
import { type Choices, mapOutcomes, outcomesOf } from '../selection/choices.ts';
import { mayOverlap } from '../selection/condition.ts';
import { closing } from './closing.ts';

const NOT_FOUND = 404;

/** Why some requests get no route. */
export type Unrouted = Omit<DenyRule, 'requests'>;

/** Undefined stands for requests that one of the guards refuses. */
export type Destination = Target | Unrouted | typeof NO_ROUTE | undefined;

export const isTarget = (destination: Destination): destination is Target =>
  typeof destination === 'object' && 'urls' in destination;

export const unrouted = (place: string, label: string, reason: string): Unrouted => ({
  place,
  label,
  reason,
  remedy: 'give them a route',
  status: NOT_FOUND,
});

/**
 * A route has no exceptions, so a later and wider one would take the requests that have none of
 * their own. Limits refuse those. The rest get the gateway's 404.
 */
export function unroutedLimits(
  destinations: Choices<Destination>,
  findings: Findings,
): DraftLimit[] {
  const routed = destinations.map(({ outcome }) => isTarget(outcome));
  // A policy without routes gets a stand-in upstream, which takes every request.
  const hasNoRoutes = !routed.includes(true);
  const strays = new Set(
    destinations.filter(
      ({ when }, i) =>
        hasNoRoutes ||
        destinations.some((later, j) => j > i && routed[j] && mayOverlap(when, later.when)),
    ),
  );
  return outcomesOf(destinations).flatMap((cause) => {
    if (!cause || cause === NO_ROUTE || isTarget(cause)) return [];
    if ([...strays].some(({ outcome }) => outcome === cause)) {
      const requests = mapOutcomes(destinations, (each) => each === cause);
      return closing({ ...cause, requests }, findings);
    }
    if (!cause.isLossless) {
      findings.lose(cause.place, `${cause.reason}, so those requests have no route`);
    }
    return [];
  });
}
