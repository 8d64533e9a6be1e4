import { MAX_KEY_LENGTH } from '../core/key.ts';
import { describeExcess, describeLimit, hasSlots } from '../core/limit.ts';
import type { FaultCode } from '../core/observer.ts';
import { faultAnswer } from '../http/answers.ts';
import { addressRules, type Evaluation } from '../policy/evaluation.ts';
import type { Identified } from '../policy/identity.ts';
import { isVerified, type KeyPart, keyReader, MAX_KEYS_PER_LIMIT } from '../policy/keys.ts';
import { type Match, matchLimit, type PathMatch } from '../policy/match.ts';
import type { Policy } from '../policy/policy.ts';
import type { PolicyRequest, SentRequest } from '../policy/request.ts';
import { allowanceOf, type Rule, UNLIMITED } from '../policy/rule.ts';

const CONDITIONS = ['method', 'path', 'host', 'header'] as const;

const REASONS: Partial<Record<FaultCode, string>> = {
  NO_ROUTE: 'No route matches',
  BAD_PATH: 'Its route changes the path, which has a .. segment',
  PATH_TOO_LONG: 'Its path is too long',
  KEY_TOO_LONG: `A key of it passes ${MAX_KEY_LENGTH} characters`,
  TOO_MANY_VALUES: `It has over ${MAX_KEYS_PER_LIMIT} keys for one limit`,
  AMBIGUOUS_CREDENTIALS: 'Its credentials can be read in several ways',
  UNKNOWN_CALLER: 'Unknown callers are refused',
  KEYS_UNAVAILABLE: 'Its token cannot be verified',
};

/** Says in lines of text what a policy does with a request. It charges nothing. */
export async function explainRequest(policy: Policy, sent: SentRequest): Promise<string[]> {
  const tokenNotes: string[] = [];
  const evaluation = await policy.evaluate(sent, {
    badToken: (fault) => tokenNotes.push(`Token: not valid (${fault})`),
    keysUnavailable: ({ message }) => tokenNotes.push(`Token: cannot be verified: ${message}`),
  });
  const { request, destination, exemption, fault, charges, publicEntry } = evaluation;
  const lines = [`Client: ${request.address.text}${forwardingNote(policy, sent)}`];
  if (evaluation.isPreflight)
    return [...lines, 'It is a preflight, so it gets a 204 and costs nothing.'];
  if (destination) {
    const path = destination.isRewritten ? destination.target : '';
    lines.push(
      `Upstream: ${destination.upstream.urls.map(({ origin }) => origin + path).join(' or ')}`,
    );
  }
  if (exemption) {
    const keys = Object.keys(exemption).join(' and ');
    const entry = `exempt[${policy.exempt.indexOf(exemption)}]`;
    return [...lines, `No limit applies: ${entry} matches its ${keys}.`];
  }
  lines.push(...tokenNotes);
  if (!fault || fault === 'UNKNOWN_CALLER')
    lines.push(`Caller: ${describeCaller(request.identity)}`);
  if (fault) {
    const rest = charges.length > 0 ? ', and only limits by ip are charged' : '';
    lines.push(`${REASONS[fault]}, so it gets a ${faultAnswer(fault).status}${rest}.`);
    if (charges.length === 0) return lines;
  } else if (publicEntry) {
    lines.push(`It needs no key: public[${policy.public.indexOf(publicEntry)}] matches it.`);
  }
  const rules = fault ? addressRules(policy) : policy.rules;
  return [...lines, ...rules.flatMap((rule) => ['', ...explainRule(rule, evaluation)])];
}

function forwardingNote({ trustedProxies }: Policy, { forwardedFor }: SentRequest): string {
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

function explainRule(rule: Rule, { request, charges }: Evaluation): string[] {
  const { limit, match, settlement } = rule;
  const given = CONDITIONS.filter((key) => match[key]);
  const failed = given.filter((key) => matchLimit({ [key]: match[key] }, request).length === 0);
  if (failed.length > 0) {
    const reasons = failed.map((key) => `its ${key} is not ${wanted(match, key)}`);
    return [`${limit.name}: does not match, as ${reasons.join(', and ')}`];
  }
  const { consumer = '', plan } = request.identity ?? {};
  const source = rule.overrides.has(consumer) ? `the consumer ${consumer}` : `the plan ${plan}`;
  const allowance = allowanceOf(rule, request.identity);
  if (allowance === UNLIMITED) return [`${limit.name}: is lifted for ${source}`];

  const reasons = given.map((key) => `its ${key} is ${wanted(match, key)}`);
  const hits = matchLimit(match, request);
  const details = [
    `numbers: ${describeLimit(allowance)}, ${limit.algorithm.name}${allowance === limit ? '' : `, for ${source}`}`,
    ...charges.filter((charge) => charge.limit === allowance).map(({ key }) => `key: ${key}`),
    ...rule.by.map((part) => explainPart(part, rule, request, hits)),
    hasSlots(limit) ? 'cost: one slot' : `cost: ${rule.cost}`,
    describeExcess(allowance),
    settlement?.settle && `settled from the response's ${settlement.settle}`,
    settlement?.refundOn.size && 'refunded on the statuses in refundOn',
    limit.shadow && 'a shadow, which counts and never refuses',
  ];
  return [
    `${limit.name}: applies, as ${reasons.join(', and ') || 'it matches every request'}`,
    ...details.filter(Boolean).map((detail) => `  ${detail}`),
  ];
}

function wanted(match: Match, key: (typeof CONDITIONS)[number]): string {
  const choices = {
    method: match.method,
    host: match.host,
    path: match.path?.map(({ text }) => text),
    header: match.header?.map((conditions) =>
      conditions
        .map(({ name, values }) => (values ? `${name}: ${values.join(' or ')}` : name))
        .join(' with '),
    ),
  };
  return choices[key]?.join(' or ') ?? '';
}

function explainPart(
  part: KeyPart,
  rule: Rule,
  request: PolicyRequest,
  hits: readonly PathMatch[],
): string {
  const isHashed = rule.keyOptions.fingerprint && /^(header|query|cookie)$/.test(part.kind);
  const lack = isVerified(part) ? 'the caller has none' : 'it is missing';
  const values = keyReader([part], rule.keyOptions)(request, hits).map((value) => {
    if (value.startsWith('@')) return `${lack}, so the address stands in`;
    return isHashed ? 'a fingerprint of its value' : value.replace(/^=/, '');
  });
  const label = `by ${part.kind}${part.name && `:${part.name}`}`;
  if (values.length === 1) return `${label}: ${values[0]}`;
  return `${label}: it can be read in ${values.length} ways, and each is charged: ${values.join('; ')}`;
}
