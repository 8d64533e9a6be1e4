// The answers that Weirgate gives in place of the upstream's.

import type { Admission } from '../admission/admission.ts';
import type { Limit } from '../core/limit.ts';
import type { FaultCode } from '../core/observer.ts';
import type { Charge } from '../core/store.ts';
import { faultAnswer, type HttpAnswer } from '../http/answers.ts';
import { preflightAnswer } from '../http/cors.ts';
import type { HeaderList } from '../http/fields.ts';
import { forwardsLeft, lastHopAnswer } from '../http/hops.ts';
import { refusalAnswer } from '../http/refusal.ts';
import type { Api } from '../metering/llm/api.ts';
import { callOf } from '../metering/llm/call.ts';
import {
  callRefusal,
  finalRefusal,
  rateRefusal,
  WAIT_FOR_RESERVATIONS_MS,
} from '../metering/llm/refusals.ts';
import type { Evaluation } from '../policy/evaluation.ts';
import { matchAny } from '../policy/match.ts';
import { isExcepted } from '../policy/rule.ts';

/** Undefined for a request that may go on. */
export function ownAnswer(
  evaluation: Evaluation,
  { decision, fault, charges, front }: Admission,
  quota: HeaderList,
): HttpAnswer | undefined {
  const { isPreflight, request, policy, destination } = evaluation;
  if (isPreflight) return preflightAnswer(request);
  if (fault) return turnedAway(evaluation, fault, quota);
  if (decision === undefined || decision.allowed) {
    const endsHere = destination !== undefined && forwardsLeft(request.sent) === 0;
    return endsHere ? lastHopAnswer(request.sent, quota) : undefined;
  }
  const [own, api] = [policy.refusals.get(decision.limitedBy as string), apiOf(evaluation)];
  if (api === undefined) return refusalAnswer(decision, quota, request.id, own);
  const isHeldByOthers = decision.outcomes.every(
    (outcome, i) =>
      outcome.allowed ||
      outcome.limit.shadow ||
      front.reservations.standInWayOf(charges[i] as Charge, outcome),
  );
  return callRefusal(decision, { api, requestId: request.id, quota, own }, isHeldByOthers);
}

function turnedAway(evaluation: Evaluation, fault: FaultCode, quota: HeaderList): HttpAnswer {
  const { request, cause, banMs = 0 } = evaluation;
  const headers =
    fault === 'BANNED'
      ? ['retry-after', `${Math.ceil(banMs / 1000)}`]
      : fault === 'TOO_MANY_WAITING'
        ? []
        : quota;
  const answer = faultAnswer(
    fault,
    headers,
    request.id,
    fault === evaluation.fault ? cause : undefined,
  );
  const api = answer.status < 500 && answer.status !== 401 ? apiOf(evaluation) : undefined;
  if (api === undefined) return answer;
  // Codex CLI opens a WebSocket first, and takes 426 as the sign to use HTTP.
  if (fault === 'CANNOT_METER' && request.sent.opensTunnel) return { ...answer, status: 426 };
  return finalRefusal(answer, api);
}

export const budgetSpentMessage = ({ name }: Limit): string =>
  `The answer was cut short, as the limit ${name} has no room for more of it.`;

/** For a call that a budget ends before its answer has begun. */
export function budgetSpentAnswer(evaluation: Evaluation, limit: Limit): HttpAnswer {
  const { request, policy } = evaluation;
  const [limitedBy, retryAfterMs] = [limit.name, WAIT_FOR_RESERVATIONS_MS];
  const refused = { reason: 'rate-limited', limitedBy, retryAfterMs, outcomes: [] } as const;
  const [own, api] = [policy.refusals.get(limitedBy), callOf(request).apis[0]];
  if (api === undefined) return refusalAnswer(refused, [], request.id, own);
  return rateRefusal(refused, { api, requestId: request.id, quota: [], own });
}

/** A path such as `/inbox/messages` only looks like a model's API, unless a limit meters it. */
function apiOf({ policy, request }: Evaluation): Api | undefined {
  const isMetered = policy.tokenRules.some(
    (rule) => matchAny(rule.match, request).length > 0 && !isExcepted(rule, request),
  );
  return isMetered && !callOf(request).isFree ? callOf(request).apis[0] : undefined;
}
