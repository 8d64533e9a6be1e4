import type { Config } from '../../config/config.ts';
import { MAX_KEY_LENGTH, MAX_KEYS_PER_LIMIT } from '../../core/key.ts';
import {
  type BanRule,
  describeExcess,
  describeLimit,
  hasSlots,
  isPrepaid,
  type Limit,
  UNLIMITED,
} from '../../core/limit.ts';
import { amountOf } from '../../core/money.ts';
import { type FaultCode, UNUSABLE_CLAIM } from '../../core/observer.ts';
import { faultAnswer } from '../../http/answers.ts';
import { batchPriceOf } from '../../policy/batch.ts';
import type { BodyFields, BodyNeeds } from '../../policy/body-fields.ts';
import { type Evaluation, evaluateWithBody, publicEntryOf } from '../../policy/evaluation.ts';
import type { Identified } from '../../policy/identity.ts';
import { matchAny } from '../../policy/match.ts';
import type { Policy } from '../../policy/policy.ts';
import { addressRules } from '../../policy/pricing.ts';
import type { SentRequest } from '../../policy/request.ts';
import { allowanceOf, costOf, type Rule } from '../../policy/rule.ts';
import { leftOutNote } from '../left-out.ts';
import { counted } from '../replay/report/words.ts';
import { firstMatch, sourceOfNumbers, whyMatched, whyPassedOver } from './conditions.ts';
import { explainPart } from './key-parts.ts';
import { explainQueue } from './queues.ts';

const REASONS: Record<FaultCode, string> = {
  NO_ROUTE: 'No route matches',
  LOOP_DETECTED: 'Its Via header shows that it is in a loop of gateways',
  BAD_PATH: 'Its route changes the path, which has a .. segment',
  BAD_REQUEST: 'Its route adds headers, which a TRACE would show',
  BAD_BODY: 'A limit needs its body, which cannot be read',
  BODY_TOO_LARGE: 'A limit needs its body, which passes maxBody',
  PATH_TOO_LONG: 'Its path is too long',
  KEY_TOO_LONG: `A key of it passes ${MAX_KEY_LENGTH} characters`,
  TOO_MANY_VALUES: `It has over ${MAX_KEYS_PER_LIMIT} keys for one limit, or its head has too many parts`,
  AMBIGUOUS_CREDENTIALS: 'Its credentials can be read in several ways',
  UNKNOWN_CALLER: 'Unknown callers are refused',
  KEY_PAUSED: 'Its key is paused',
  CANNOT_METER: 'A limit cannot tell what it costs',
  BANNED: 'Its caller is banned',
  NOT_FORWARDED: 'Its proxy left out the original method and URI',
  HEADERS_TOO_LARGE: 'Its head is too large',
  REQUEST_TIMEOUT: 'It took too long to arrive',
  CUSTOMERS_UNAVAILABLE: 'Its key cannot be checked yet',
  TOO_MANY_WAITING: 'Too many requests are waiting',
  TOO_MANY_CONNECTIONS: 'Too many connections are in use',
  KEYS_UNAVAILABLE: 'Its token cannot be verified',
};

/** What one limit does with a request: a heading, and indented details. */
export interface Section {
  readonly rule: Rule;
  readonly lines: readonly string[];
}

export interface Explanation {
  readonly evaluation: Evaluation;
  /** Lines about the request as a whole. */
  readonly notes: readonly string[];
  readonly sections: readonly Section[];
}

/** The explanation in lines of text. */
export async function explainRequest(
  ...asked: Parameters<typeof explanationOf>
): Promise<string[]> {
  const { notes, sections } = await explanationOf(...asked);
  return [...notes, ...sections.flatMap(({ lines }) => ['', ...lines])];
}

/** Says what a policy does with a request. It charges nothing. */
export async function explanationOf(
  policy: Policy & Partial<Pick<Config, 'elsewhere'>>,
  sent: SentRequest,
  readBody?: (needs: BodyNeeds) => Promise<BodyFields | FaultCode>,
): Promise<Explanation> {
  const tokenNotes: string[] = [];
  const byHead = await policy.evaluate(sent, {
    badToken: (fault) => tokenNotes.push(`Token: not valid (${fault})`),
    unusableClaim: (claim) => tokenNotes.push(`Token: ${UNUSABLE_CLAIM}: ${claim}`),
    keysUnavailable: ({ message }) => tokenNotes.push(`Token: cannot be verified: ${message}`),
  });
  const evaluation =
    byHead.bodyNeeds && readBody
      ? evaluateWithBody(byHead, await readBody(byHead.bodyNeeds))
      : byHead;
  const { request, destination, exemption, fault, charges } = evaluation;
  const publicEntry = publicEntryOf(evaluation);
  const lines = [`Client: ${request.address.text}${forwardingNote(policy, sent)}`];
  const leftOut = leftOutNote(policy.elsewhere);
  if (leftOut) lines.push(leftOut);
  const withNoLimit = (...last: string[]): Explanation => ({
    evaluation,
    notes: [...lines, ...last],
    sections: [],
  });
  if (evaluation.isPreflight)
    return withNoLimit('It is a preflight, so it gets a 204 and costs nothing.');
  if (evaluation.isQuotaQuery)
    lines.push("It is for quotaPath, so the gateway answers with the caller's balances.");
  if (destination) {
    const path = destination.isRewritten ? destination.target : '';
    lines.push(
      `Upstream: ${destination.upstream.urls.map(({ origin }) => origin + path).join(' or ')}`,
    );
  }
  if (exemption) {
    const keys = Object.keys(exemption).join(' and ');
    const entry = `exempt[${policy.exempt.indexOf(exemption)}]`;
    return withNoLimit(`No limit applies: ${entry} matches its ${keys}.`);
  }
  lines.push(...tokenNotes);
  if (!fault || fault === 'UNKNOWN_CALLER')
    lines.push(`Caller: ${describeCaller(request.identity)}`);
  if (fault) {
    const rest = charges.length > 0 ? ', and only limits by ip are charged' : '';
    const reason = sent.fault ? 'Its head is malformed' : REASONS[fault];
    lines.push(`${reason}, so it gets a ${faultAnswer(fault).status}${rest}.`);
    if (evaluation.cause) lines.push(evaluation.cause);
    if (charges.length === 0) return withNoLimit();
  } else if (publicEntry) {
    lines.push(`It needs no key: public[${policy.public.indexOf(publicEntry)}] matches it.`);
  }
  const { rules, queues } =
    fault || evaluation.isQuotaQuery ? { rules: addressRules(policy), queues: [] } : policy;
  const sections = [
    ...rules.map((rule) => ({ rule, lines: explainRule(rule, evaluation) })),
    ...queues.map((rule) => ({ rule, lines: explainQueue(rule, evaluation) })),
  ];
  return { evaluation, notes: lines, sections };
}

function forwardingNote(
  { trustedProxies, addressHeader }: Policy,
  { forwardedFor }: SentRequest,
): string {
  if (addressHeader)
    return ` (${addressHeader} names the client, if the peer is in trustedProxies)`;
  if (!forwardedFor) return '';
  return trustedProxies === 0
    ? ' (X-Forwarded-For is ignored without trustedProxies)'
    : ' (the nearest address that is not in trustedProxies)';
}

function describeCaller(identity: Identified): string {
  if (identity === undefined) return 'unknown, with no valid API key or token';
  const { consumer, tenant, plan, claims } = identity;
  const facts = [
    consumer && `consumer ${consumer}`,
    claims && 'a valid token',
    tenant && `tenant ${tenant}`,
    plan && `plan ${plan}`,
  ];
  return facts.filter(Boolean).join(', ');
}

function explainRule(rule: Rule, { request, charges, policy }: Evaluation): string[] {
  const { limit, settlement } = rule;
  const passedOver = whyPassedOver(rule, request);
  if (passedOver) return [`${limit.name}: ${passedOver}`];
  if (rule.tokens?.isFree(request))
    return [`${limit.name}: meters calls to models, and this one is free`];
  const source = sourceOfNumbers(rule, request);
  const allowance = allowanceOf(rule, request.identity);
  if (allowance === UNLIMITED) return [`${limit.name}: is lifted for ${source}`];

  const hits = matchAny(rule.match, request);
  const batch = batchPriceOf(rule, request, hits);
  if (batch?.byKey.size === 0) return [`${limit.name}: matches no entry of the batch`];
  const cost = batch
    ? `${batch.total}, for all the batch's entries that match`
    : amountOf(allowance, costOf(rule, request, allowance));
  const status = policy.refusals.get(limit.name)?.status;
  const details = [
    `numbers: ${describeLimit(allowance)}, ${limit.algorithm.name}${allowance === limit ? '' : `, for ${source}`}`,
    ...charges.filter((charge) => charge.limit === allowance).map(({ key }) => `key: ${key}`),
    ...rule.by.map((part) => explainPart(part, rule, request, hits)),
    hasSlots(limit) ? 'cost: one slot' : `cost: ${cost}`,
    describeExcess(allowance),
    ...describeBilling(allowance),
    rule.tokens
      ? `that is a reservation, which is settled to ${rule.tokens.measure}`
      : settlement?.settle && `settled from the response's ${settlement.settle}`,
    settlement?.refundOn.size && 'refunded on the statuses in refundOn',
    limit.ban && describeBan(limit.ban),
    status && `refuses with a ${status}`,
    limit.shadow && 'a shadow, which counts and never refuses',
  ];
  return [
    `${limit.name}: applies, as ${whyMatched(firstMatch(rule.match, request))}`,
    ...details.filter(Boolean).map((detail) => `  ${detail}`),
  ];
}

function describeBilling({ billing, monthly }: Limit): (string | false | undefined)[] {
  if (billing === undefined) return [];
  const { by, overage, notifyAt } = billing;
  return [
    monthly && `its periods begin at the ${by}'s billingAnchor, if it has one`,
    overage &&
      (isPrepaid(overage)
        ? `beyond the count it spends the ${by}'s credits, and without those gets a 402`
        : 'what goes beyond the count is reported as overage'),
    notifyAt.length > 0 &&
      `gives an event at ${notifyAt.map((percent) => `${percent}%`).join(' and ')}`,
  ];
}

function describeBan({ forMs, upToMs, strikes }: BanRule): string {
  const growth = upToMs > forMs ? `, doubling up to ${upToMs / 1000} s` : '';
  return `bans for ${forMs / 1000} s after ${counted(strikes?.count ?? 1, 'refusal')}${growth}`;
}
