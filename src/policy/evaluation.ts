import type { AdmitOptions } from '../admission/admitter.ts';
import type { Tally } from '../admission/front.ts';
import type { SeatRequest } from '../admission/seat.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { isPreflight } from '../http/cors.ts';
import { isLooping } from '../http/hops.ts';
import { type BodyFields, type BodyNeeds, UNREAD_BODY } from './body-fields.ts';
import type { Directory } from './directory.ts';
import { hasTooManyParts } from './head-limits.ts';
import { type Identified, identify, isRevoked, type Unclear, withVouched } from './identity.ts';
import { KEY_PREFIX, presentedAt } from './key-places.ts';
import { asksWhoCalls, type Match, matchesStrictly } from './match.ts';
import { BURIED } from './presented.ts';
import { addressRules, type Price, priceOf } from './pricing.ts';
import { PolicyRequest, type SentRequest } from './request.ts';
import { type Destination, destinationOf } from './routes.ts';
import { candidatesAmong } from './rule-index.ts';
import { queuesAskForMethod, queuesAwaitingBody, seatsOf } from './seats.ts';
import type { PolicySettings } from './settings.ts';

/** What is known of a request before anyone asks who sent it. */
interface Head {
  readonly policy: PolicySettings;
  readonly request: PolicyRequest;
  readonly destination: Destination | undefined;
  /** Whether it asks for its own balances, which the front answers itself. */
  readonly isQuotaQuery: boolean;
}

interface Findings {
  /** Whether it is a browser's preflight from an allowed origin, which the front answers itself. */
  readonly isPreflight?: boolean | undefined;
  readonly exemption?: Match | undefined;
  /** With the fault BANNED, how long that has left. */
  readonly banMs?: number | undefined;
  /** The fair queues that it must have a seat in. They are not known until any body that is needed has been read. */
  readonly seats?: readonly SeatRequest[] | undefined;
  /** Where its caller's usage is counted. */
  readonly tally?: Tally | undefined;
}

/** What a policy makes of one request. It charges nothing, and it never changes. */
export interface Evaluation extends Head, Price, Findings {}

const FREE: Price = { charges: [] };
const WITHOUT_BODY = { awaitsBody: false, countsUnlimited: false };

/** Routes, exempts, identifies and prices a request by its head. It answers at once, unless a token is new. */
export function evaluate(
  policy: PolicySettings,
  sent: SentRequest,
  observer: Observer,
): Evaluation | Promise<Evaluation> {
  const request = new PolicyRequest(sent, policy.trustedProxies, observer, policy.addressHeader);
  // A gateway reports an ignored X-Forwarded-For even if no limit goes by address.
  if (sent.forwardedFor && policy.routes) request.isFromProxy();
  // Preflights are never limited. A page cannot read a refusal of one, and charging one would
  // spend the token that the real request needs.
  if (policy.cors && isPreflight(policy.cors, sent.method, request)) {
    const head = { policy, request, destination: undefined, isQuotaQuery: false };
    return evaluationOf(head, FREE, { isPreflight: true });
  }
  const isQuotaQuery = policy.quotaPath !== undefined && matchesStrictly(policy.quotaPath, request);
  const routed = sent.fault ?? (isQuotaQuery ? undefined : route(policy, request));
  const isFault = typeof routed === 'string';
  const head = { policy, request, destination: isFault ? undefined : routed, isQuotaQuery };
  if (isFault) return evaluationOf(head, { charges: [], fault: routed });

  const decided = ifBanned(head) ?? ifExempt(head, false);
  if (decided) return decided;

  const holder = identify(policy, request, observer);
  if (!(holder instanceof Promise)) return evaluateFor(head, holder);
  return holder.then(
    (verified) => evaluateFor(head, verified),
    (error: Error) => {
      observer.keysUnavailable?.(error);
      return needsCredential(head)
        ? evaluationOf(head, { charges: [], fault: 'KEYS_UNAVAILABLE' })
        : evaluateFor(head, undefined);
    },
  );
}

/**
 * Evaluates a request again, with what has been read of its body or with the reason why that
 * failed. The charges are all of the request's, and not only the new ones.
 */
export function evaluateWithBody(
  earlier: Evaluation,
  body: BodyFields | FaultCode,
  isFinal = true,
): Evaluation {
  const needs = earlier.bodyNeeds as BodyNeeds;
  const isRead = typeof body !== 'string';
  const request = earlier.request.withBody(isRead ? body : UNREAD_BODY, needs.readsMethod);
  const { policy, destination, isQuotaQuery } = earlier;
  const head = { policy, request, destination, isQuotaQuery };
  // A body that had to give way to others is lost, so it cannot be passed on unread either.
  if (!isRead && (needs.isRequired || body === 'TOO_MANY_WAITING'))
    return turnAway(head, body, earlier.tally);
  const priced = evaluatePrice(head, earlier.tally, false);
  if (isFinal || priced.fault) return priced;
  // A request that is underway cannot wait for a seat, so the rest of its form may ask for any method.
  const asAnyMethod = earlier.request.withBody(UNREAD_BODY, true);
  const seats = seatsOf(policy.queues, request, upstreamNameOf(head), asAnyMethod);
  return { ...priced, seats, bodyNeeds: needs };
}

/** Why a request that was admitted would now be turned away for who sent it, if it would. */
export function lapseOf(
  { policy, request }: Evaluation,
  directory: Directory,
): FaultCode | undefined {
  if (directory.banOn?.(() => request.address, request.identity)) return 'BANNED';
  return isRevoked(policy, request, directory) ? 'UNKNOWN_CALLER' : undefined;
}

/** What `admit` needs beside the charges. */
export function admitOptionsOf(evaluation: Evaluation): AdmitOptions {
  const { policy, request: caller, fault, unlimited, bodyNeeds, seats, tally } = evaluation;
  const isProvisional = bodyNeeds !== undefined;
  const needsSeat = seats !== undefined;
  const { maxWaiting, directory } = policy;
  return {
    fault,
    unlimited,
    isProvisional,
    needsSeat,
    maxWaiting,
    caller,
    tally,
    grants: directory?.grants,
  };
}

/** The entry of `public` that lets a request through without a key. */
export function publicEntryOf({ policy, request }: Head): Match | undefined {
  return policy.public.find((match) => matchesStrictly(match, request));
}

function route(
  policy: PolicySettings,
  request: PolicyRequest,
): Destination | FaultCode | undefined {
  const { routes, maxPathLength } = policy;
  if (maxPathLength === undefined) return undefined;
  if (request.paths.reduce((sum, path) => sum + path.length, 0) > maxPathLength)
    return 'PATH_TOO_LONG';
  if (hasTooManyParts(request)) return 'TOO_MANY_VALUES';
  if (routes === undefined) return undefined;
  return isLooping(request.sent) ? 'LOOP_DETECTED' : destinationOf(routes, request);
}

function ifBanned(head: Head, tally?: Tally): Evaluation | undefined {
  const { policy, request } = head;
  const banMs = policy.directory?.banOn?.(() => request.address, request.identity) ?? 0;
  if (banMs === 0) return undefined;
  return evaluationOf(head, { charges: [], fault: 'BANNED' }, { banMs, tally });
}

/** Exemptions that do not ask who is calling are tried first, which saves verifying a key. */
function ifExempt(head: Head, byCaller: boolean, tally?: Tally): Evaluation | undefined {
  if (head.isQuotaQuery) return undefined;
  for (const exemption of head.policy.exempt) {
    if (asksWhoCalls(exemption) === byCaller && matchesStrictly(exemption, head.request))
      return evaluationOf(head, FREE, { exemption, tally });
  }
  return undefined;
}

function evaluateFor(head: Head, holder: Identified | Unclear): Evaluation {
  const { policy, request, isQuotaQuery } = head;
  if (typeof holder === 'symbol') {
    // A 400 would tell a stranger that one of its many words was a key.
    const isGuess = holder === BURIED && needsCredential(head);
    return turnAway(head, isGuess ? 'UNKNOWN_CALLER' : 'AMBIGUOUS_CREDENTIALS');
  }
  if (holder?.isPaused) return turnAway(head, 'KEY_PAUSED', policy.directory?.tallyOf?.(holder));
  const { vouched, hasBody = false } = request.sent;
  const identity = vouched ? withVouched(policy, holder, vouched) : holder;
  request.identity = identity;
  if (identity === undefined) {
    if (policy.directory?.isIncomplete && mayBeCustomer(head))
      return turnAway(head, 'CUSTOMERS_UNAVAILABLE');
    if (needsCredential(head)) return turnAway(head, 'UNKNOWN_CALLER');
  }
  const tally = identity && !isQuotaQuery ? policy.directory?.tallyOf?.(identity) : undefined;
  const decided = (identity && ifBanned(head, tally)) ?? ifExempt(head, true, tally);
  if (decided) return decided;
  if (!isQuotaQuery) return evaluatePrice(head, tally, hasBody);
  const rules = addressRules(policy).filter(({ bodyFields }) => bodyFields.length === 0);
  return evaluationOf(head, { charges: priceOf(rules, request, WITHOUT_BODY).charges });
}

function evaluatePrice(head: Head, tally: Tally | undefined, awaitsBody: boolean): Evaluation {
  const { policy, request } = head;
  const rules = candidatesAmong(policy.rules, request);
  const queues = policy.queues.length > 0 ? candidatesAmong(policy.queues, request) : undefined;
  const alsoWaiting = queues && awaitsBody ? queuesAwaitingBody(queues, request) : undefined;
  const price = priceOf(rules, request, {
    awaitsBody,
    countsUnlimited: tally !== undefined,
    alsoWaiting,
    alsoReadsMethod: queues && awaitsBody && queuesAskForMethod(queues, request),
  });
  if (price.fault === undefined) {
    const seats =
      queues && !price.bodyNeeds ? seatsOf(queues, request, upstreamNameOf(head)) : undefined;
    return evaluationOf(head, price, { tally, seats });
  }
  // Reading a body is work that must not be free.
  if (policy.refusesUnknown || (request.sent.hasBody && !awaitsBody))
    return turnAway(head, price.fault, tally, price.cause);
  return evaluationOf(head, { charges: [], fault: price.fault, cause: price.cause }, { tally });
}

/** The answer shows whether a guessed key was right, so it is charged by address and never refunded. */
function turnAway(head: Head, fault: FaultCode, tally?: Tally, cause?: string): Evaluation {
  head.request.identity = undefined;
  const rules = addressRules(head.policy).filter(({ tokens }) => !tokens);
  const { charges } = priceOf(rules, head.request, WITHOUT_BODY);
  const final = charges.map(({ limit, key, cost }) => ({ limit, key, cost }));
  return evaluationOf(head, { charges: final, fault, cause }, { tally });
}

const upstreamNameOf = ({ destination, request }: Head): string =>
  destination?.upstream.name ?? request.sent.upstreamName ?? '';

function needsCredential(head: Head): boolean {
  return head.policy.refusesUnknown && publicEntryOf(head) === undefined;
}

/** Until this node has heard of the fleet's customers, a key that it does not know may be one of theirs. */
function mayBeCustomer(head: Head): boolean {
  const keys = head.policy.apiKeyIn
    .map((place) => presentedAt(head.request, place))
    .flatMap((each) => (typeof each === 'symbol' ? [] : each.offered));
  return needsCredential(head) ? keys.length > 0 : keys.some((key) => key.startsWith(KEY_PREFIX));
}

/** Every evaluation has the same fields in the same order, which keeps the code that reads them fast. */
function evaluationOf(head: Head, price: Price, findings?: Findings): Evaluation {
  return {
    policy: head.policy,
    request: head.request,
    destination: head.destination,
    isQuotaQuery: head.isQuotaQuery,
    charges: price.charges,
    unlimited: price.unlimited,
    fault: price.fault,
    cause: price.cause,
    bodyNeeds: price.bodyNeeds,
    isPreflight: findings?.isPreflight,
    exemption: findings?.exemption,
    banMs: findings?.banMs,
    seats: findings?.seats,
    tally: findings?.tally,
  };
}
