import { type DraftLimit, slug } from './draft.ts';
import type { Findings } from './findings.ts';
import type { Choices } from './selection/choices.ts';
import { scopeOf } from './selection/scope.ts';

const FORBIDDEN = 403;

/** Requests that the policy must refuse, because the original kept them out or may have. */
export interface Closure {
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
  readonly isFaithful?: boolean | undefined;
}

/**
 * A limit of `0/s` on the requests, or none if there are no such requests. Unless the closure is
 * faithful, it is also reported as a loss. A limit matches every spelling of a path, and its
 * exceptions match only the plain one, so no spelling gets past it.
 */
export function closingLimits(closure: Closure, findings: Findings): DraftLimit[] {
  const { label, place, reason, remedy, requests, status = FORBIDDEN, isFaithful } = closure;
  const scope = scopeOf(requests, true);
  if (!scope) return [];
  if (!isFaithful) findings.lose(place, `${reason}, so the policy refuses those requests`);
  if (!scope.isExact) {
    findings.lose(place, 'no match can name just these requests, so the policy refuses some more');
  }
  return [
    {
      name: `closed-${slug(label) || 'root'}`,
      origin: `${place}: ${reason}.`,
      howToOpen: `To let these requests in, ${remedy ? `${remedy}, and then ` : ''}delete this limit.`,
      settings: { rate: '0/s', by: 'global', ...scope.keys },
      refusal: { status },
    },
  ];
}
