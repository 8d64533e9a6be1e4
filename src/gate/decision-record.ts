import type { Admission } from '../admission/admission.ts';
import type { Seat } from '../admission/seat.ts';
import type { SettledCharge } from '../admission/settlement.ts';
import { numberOf } from '../core/money.ts';
import type { DecisionRecord, Overrides, QueueRecord } from '../core/observer.ts';
import type { Verdict } from '../core/tracing.ts';
import type { Evaluation } from '../policy/evaluation.ts';

/** What both a span and the decision log say of a request. */
function decisionOf({ request }: Evaluation, { decision, fault, allowed }: Admission): Verdict {
  const { consumer, tenant, plan } = request.identity ?? {};
  return {
    consumer,
    tenant,
    plan,
    allowed,
    cause: fault ?? decision?.reason,
    limitedBy: decision?.limitedBy,
    retryAfterMs: decision?.retryAfterMs || undefined,
    degraded: decision?.degraded || undefined,
  };
}

/** `delayedMs` is how long it waited in the queues of its limits. */
export function verdictOf(
  evaluation: Evaluation,
  admission: Admission,
  delayedMs: number,
): Verdict {
  const { id, address } = evaluation.request;
  return {
    requestId: id,
    address: address.text,
    queuedMs: Math.round(delayedMs + seatWaitMsOf(admission)),
    ...decisionOf(evaluation, admission),
  };
}

const seatWaitMsOf = ({ seats }: Admission): number =>
  seats?.find(({ request }) => !request.limit.shadow)?.waitedMs ?? 0;

type Draft = { -readonly [Field in keyof DecisionRecord]: DecisionRecord[Field] };

/** The query is left out, as it may hold a key. Each field is spelt out, since a spread costs more than all the rest. */
export function recordOf(evaluation: Evaluation, admission: Admission, arrivedAt: number): Draft {
  const { request, policy } = evaluation;
  const verdict = decisionOf(evaluation, admission);
  const { decision, charges } = admission;
  return {
    log: policy.decisionLog,
    arrivedAt: new Date(arrivedAt).toISOString(),
    requestId: request.id,
    traceId: request.span?.traceId,
    address: request.address.text,
    method: request.method,
    host: request.host,
    path: request.path,
    consumer: verdict.consumer,
    tenant: verdict.tenant,
    plan: verdict.plan,
    allowed: verdict.allowed,
    cause: verdict.cause,
    limitedBy: verdict.limitedBy,
    retryAfterMs: verdict.retryAfterMs,
    degraded: verdict.degraded,
    delayMs: decision?.delayMs || undefined,
    limits: (decision?.outcomes ?? [])
      .filter(({ limit }) => !limit.fairQueue)
      .map(({ limit, cost, allowed, remaining, banned, beyond }, i) => {
        const settled = admission.settledCost(charges[i] as SettledCharge);
        return {
          limit: limit.name,
          key: charges[i]?.key as string,
          currency: limit.currency,
          cost: numberOf(limit, cost),
          settled: settled && numberOf(limit, settled),
          overage: beyond && numberOf(limit, beyond.cost),
          allowed,
          remaining: numberOf(limit, remaining),
          banned,
          shadow: limit.shadow || undefined,
        };
      }),
    queues: admission.seats?.map(queueRecordOf),
  };
}

function queueRecordOf({ request, ticket, found, result, waitedMs }: Seat): QueueRecord {
  const { limit, key, priority } = request;
  return {
    limit: limit.name,
    key,
    weight: ticket.weight,
    priority,
    shadow: limit.shadow || undefined,
    result: found && (result ?? 'waiting'),
    waitedMs: result && Math.round(waitedMs),
    ...found,
  };
}

/** The decision log's line for a request that has ended. `decidedAt` is by `performance.now()`. */
export function finalRecordOf(
  evaluation: Evaluation,
  admission: Admission,
  decidedAt: number,
  status: number | undefined,
): DecisionRecord {
  const now = performance.now();
  const isCounted = admission.charges.some(({ limit }) => !limit.fairQueue);
  const seatWaitMs = seatWaitMsOf(admission);
  const msUntil = (time: number): number =>
    Math.max(0, Math.round(time - decidedAt - admission.delayMs - seatWaitMs));
  const arrivedAt = (isCounted && admission.decision?.at) || Date.now() - (now - decidedAt);
  const record = recordOf(evaluation, admission, arrivedAt);
  record.exempt = evaluation.exemption && true;
  record.overrides = overridesOf(evaluation);
  record.status = status || undefined;
  record.durationMs = msUntil(now);
  record.settledAfterMs = admission.correctedAt && msUntil(admission.correctedAt);
  return record;
}

function overridesOf({ request: { methods, hosts, paths } }: Evaluation): Overrides | undefined {
  if (!hasOthers(methods) && !hasOthers(hosts) && !hasOthers(paths)) return undefined;
  return { methods: othersIn(methods), hosts: othersIn(hosts), paths: othersIn(paths) };
}

/** A request's own comes first in each list. */
const hasOthers = (all: readonly string[]): boolean => all.some((each) => each !== all[0]);
const othersIn = (all: readonly string[]): string[] => [...new Set(all)].slice(1);
