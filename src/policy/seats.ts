// Says which fair queue a request waits in, under which key, and with what priority.

import type { SeatRequest } from '../admission/seat.ts';
import { fallbackPart, MAX_KEY_LENGTH } from '../core/key.ts';
import { UNLIMITED } from '../core/limit.ts';
import { addressKey } from '../http/address.ts';
import type { Priority } from '../overload/ticket.ts';
import { type Match, matchAny, matchesStrictly, mayMatchByForm, type PathMatch } from './match.ts';
import type { PolicyRequest } from './request.ts';
import { allowanceOf, isExcepted, type Rule } from './rule.ts';

/**
 * The first queue that matches, and any shadows that do. A shadow never takes the place of a real one.
 * `asAnyMethod` is for a form that is not yet read to its end. It also waits wherever a `_method` could send it.
 */
export function seatsOf(
  queues: readonly Rule[],
  request: PolicyRequest,
  upstream: string,
  asAnyMethod = request,
): SeatRequest[] | undefined {
  let seats: SeatRequest[] | undefined;
  let isChosen = false;
  for (const rule of queues) {
    if (isChosen && !rule.limit.shadow) continue;
    const ownHits = matchAny(rule.match, request);
    const isSure = ownHits.length > 0;
    const hits = isSure || asAnyMethod === request ? ownHits : matchAny(rule.match, asAnyMethod);
    if (hits.length === 0 || isExcepted(rule, asAnyMethod)) continue;
    isChosen ||= isSure && !rule.limit.shadow;
    const limit = allowanceOf(rule, request.identity);
    if (limit === UNLIMITED) continue;
    const key = keyOf(rule, request, hits);
    const priority = priorityOf(rule, asAnyMethod);
    const maySubscribe = request.method === 'GET' || request.sent.isGrpc === true;
    const seat = { limit, key, cost: 1, upstream, priority, maySubscribe };
    seats = seats ? [...seats, seat] : [seat];
  }
  return seats;
}

/** The queues that cannot place a request until its body has been read. */
export function queuesAwaitingBody(queues: readonly Rule[], request: PolicyRequest): Rule[] {
  return queues.filter(
    (rule) =>
      rule.bodyFields.length > 0 &&
      (matchAny(rule.match, request).length > 0 || mayMatchByForm(rule.match, request)) &&
      !isExcepted(rule, request),
  );
}

/** Whether the `_method` of a request's form could put it in a queue, or lower its priority there. */
export function queuesAskForMethod(queues: readonly Rule[], request: PolicyRequest): boolean {
  const wouldNewlyMatch = (matches: readonly Match[]): boolean =>
    mayMatchByForm(matches, request) && matchAny(matches, request).length === 0;
  return queues.some(
    ({ match, priority }) =>
      wouldNewlyMatch(match) || (typeof priority === 'object' && wouldNewlyMatch(priority.low)),
  );
}

/** No spelling of a request gains a priority, and none escapes a low one. */
export function priorityOf({ priority }: Rule, request: PolicyRequest): Priority {
  if (priority === undefined) return 'normal';
  if (typeof priority === 'function') return priority(request.sent);
  if (priority.high.some((match) => matchesStrictly(match, request))) return 'high';
  return matchAny(priority.low, request).length > 0 ? 'low' : 'normal';
}

/** A request waits under one key. If it has several, it could pick a fresh one, so its address stands in. */
function keyOf(
  { keysOf, keyOptions }: Rule,
  request: PolicyRequest,
  hits: readonly PathMatch[],
): string {
  const keys = keysOf(request, hits);
  const key = keys[0];
  if (key !== undefined && keys.length === 1 && key.length <= MAX_KEY_LENGTH) return key;
  return fallbackPart(
    request.sent.lacksPeer ? '' : addressKey(request.address, keyOptions.ipv6Prefix),
  );
}
