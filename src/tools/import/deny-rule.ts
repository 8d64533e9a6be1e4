import { type DraftLimit, FORBIDDEN, slug } from './draft.ts';
import type { Findings } from './findings.ts';
import { always, type Choices, simplified } from './selection/choices.ts';
import { withHeadApart } from './selection/head.ts';
import { type Scope, scopeOf } from './selection/scope.ts';

/** Requests that the policy must refuse, because the original kept them out or may have. */
export interface DenyRule {
  /** A word or two for the limit's name, such as `acl`. */
  readonly label: string;
  readonly place: string;
  /** Why they are refused, as in "auth_basic cannot be carried over". */
  readonly reason: string;
  /** What to do before the limit is deleted, as in "check passwords in the upstream". */
  readonly remedy?: string | undefined;
  /** True for the requests to refuse. */
  readonly requests: Choices<boolean>;
  readonly status?: number | undefined;
  /** Whether the original refused these very requests, so that nothing is lost. */
  readonly isLossless?: boolean | undefined;
}

/**
 * Limits of `0/s` on the requests, or none if there are no such requests. Unless the rule
 * `isLossless`, it is also reported as a loss. A limit matches every spelling of a path, and its
 * exceptions match only the plain one, so no spelling gets past it.
 */
export function closingLimits(denyRule: DenyRule, findings: Findings): DraftLimit[] {
  const { label, place, reason, remedy, requests, status = FORBIDDEN, isLossless } = denyRule;
  const scopes = scopesOf(requests);
  if (scopes.length === 0) return [];
  if (!isLossless) findings.lose(place, `${reason}, so the policy refuses those requests`);
  if (scopes.some(({ isExact }) => !isExact)) {
    findings.lose(place, 'no match can name just these requests, so the policy refuses some more');
  }
  const limits = scopes.length > 1 ? `these ${scopes.length} limits` : 'this limit';
  return scopes.map(({ keys }) => ({
    name: `closed-${slug(label) || 'root'}`,
    origin: `${place}: ${reason}.`,
    howToOpen: `To let these requests in, ${remedy ? `${remedy}, and then ` : ''}delete ${limits}.`,
    settings: { rate: '0/s', by: 'global', ...keys },
    refusal: { status },
  }));
}

/**
 * An exception to an exception would need `costs`, but `0/s` refuses a request that costs 0 too.
 * So there each run of closed choices gets a limit, whose exceptions are the open ones before it.
 */
function scopesOf(requests: Choices<boolean>): Scope[] {
  const whole = scopeOf(requests, true);
  if (!whole?.keys.costs) return whole ? [whole] : [];
  const choices = simplified(withHeadApart(simplified(requests), false, true));
  return choices.flatMap(({ outcome }, start) => {
    if (!outcome || choices[start - 1]?.outcome) return [];
    const end = choices.findIndex((later, i) => i > start && !later.outcome);
    const open = choices.slice(0, start).filter((earlier) => !earlier.outcome);
    const run = choices.slice(start, end === -1 ? undefined : end);
    return scopeOf([...open, ...run, ...always(false)], false) ?? [];
  });
}
