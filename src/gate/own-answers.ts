// The answers that Weirgate gives in place of the upstream's.

import type { Admission } from '../admission/admission.ts';
import { faultAnswer, type HttpAnswer } from '../http/answers.ts';
import { preflightAnswer } from '../http/cors.ts';
import type { HeaderList } from '../http/fields.ts';
import { refusalAnswer } from '../http/refusal.ts';
import { refusalForSdk } from '../metering/llm/refusals.ts';
import type { Evaluation } from '../policy/evaluation.ts';
import { matchAny } from '../policy/match.ts';
import type { PolicyRequest } from '../policy/request.ts';
import { isExcepted } from '../policy/rule.ts';
import type { PolicySettings } from '../policy/settings.ts';

/** Undefined for a request that may go on. */
export function ownAnswer(
  { isPreflight, request, policy, banMs = 0 }: Evaluation,
  { decision, fault }: Admission,
  quota: HeaderList,
): HttpAnswer | undefined {
  if (isPreflight) return preflightAnswer(request);
  if (fault === 'BANNED')
    return faultAnswer(fault, ['retry-after', `${Math.ceil(banMs / 1000)}`], request.id);
  if (fault) return faultAnswer(fault, fault === 'TOO_MANY_WAITING' ? [] : quota, request.id);
  if (decision === undefined || decision.allowed) return undefined;
  const own = policy.refusals.get(decision.limitedBy as string);
  const isForSdk = Number.isFinite(decision.retryAfterMs) && callsModel(policy, request);
  const refusal = isForSdk ? refusalForSdk(request, decision.retryAfterMs, own) : own;
  return refusalAnswer(decision, quota, request.id, refusal);
}

/** A path such as `/inbox/messages` only looks like a model's API, unless a limit counts its tokens. */
function callsModel({ tokenRules }: PolicySettings, request: PolicyRequest): boolean {
  return tokenRules.some(
    (rule) =>
      matchAny(rule.match, request).length > 0 &&
      !isExcepted(rule, request) &&
      request.sent.hasBody !== false,
  );
}
