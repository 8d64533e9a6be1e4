import { describeLimit, hasSlots } from '../core/limit.ts';
import { type Identified, identify } from './credentials.ts';
import { isVerified, type KeyPart, keyReader } from './identity.ts';
import { hasTooManyKeys, MAX_KEYS_PER_LIMIT } from './key-count.ts';
import { type Hit, type Match, matchLimit } from './match.ts';
import { describeExcess } from './most-in-period.ts';
import {
  addressRules,
  chargesFor,
  exemptionFor,
  lacksCredential,
  type Policy,
  publicEntryFor,
  upstreamFor,
} from './policy.ts';
import { AMBIGUOUS } from './presented.ts';
import type { PolicyRequest } from './request.ts';
import { allowanceOf, type Rule, UNLIMITED } from './rule.ts';

const CONDITIONS = ['method', 'path', 'host', 'header'] as const;

/** Says in lines of text what a policy does with a request. It charges nothing. */
export async function explainRequest(policy: Policy, request: PolicyRequest): Promise<string[]> {
  const lines = [`Client: ${request.address.text}${forwardingNote(policy, request)}`];
  const upstream = upstreamFor(policy, request);
  if (upstream) lines.push(`Upstream: ${upstream.url.origin}`);
  else if (!policy.forwardAuth) return [...lines, 'No route matches, so it gets a 404.'];

  const exemption = exemptionFor(policy, request);
  if (exemption) {
    const keys = Object.keys(exemption).join(' and ');
    const entry = `exempt[${policy.exempt.indexOf(exemption)}]`;
    return [...lines, `No limit applies: ${entry} matches its ${keys}.`];
  }
  const caller = await explainCaller(policy, request);
  const rules = caller.isTurnedAway ? addressRules(policy) : policy.rules;
  lines.push(...caller.lines);
  if (hasTooManyKeys(chargesFor({ rules }, request))) {
    return [...lines, `It has over ${MAX_KEYS_PER_LIMIT} keys for one limit, so it gets a 400.`];
  }
  return [...lines, ...rules.flatMap((rule) => ['', ...explainRule(rule, request)])];
}

/** Sets the request's identity, as the gateway would. */
async function explainCaller(
  policy: Policy,
  request: PolicyRequest,
): Promise<{ lines: string[]; isTurnedAway: boolean }> {
  const lines: string[] = [];
  const turnedAway = (why: string): { lines: string[]; isTurnedAway: boolean } => ({
    lines: [...lines, `${why}, and only limits by ip are charged.`],
    isTurnedAway: true,
  });
  try {
    const identity = await identify(policy.directory, request, (fault) =>
      lines.push(`Token: not valid (${fault})`),
    );
    if (identity === AMBIGUOUS) {
      return turnedAway('Its credentials can be read in several ways, so it gets a 400');
    }
    request.identity = identity;
    lines.push(`Caller: ${describeCaller(identity)}`);
  } catch (error) {
    lines.push(`Caller: unknown, as its token cannot be verified: ${(error as Error).message}`);
  }
  if (lacksCredential(policy, request)) return turnedAway('Unknown callers are refused');
  const entry = publicEntryFor(policy, request);
  if (entry) lines.push(`It needs no key: public[${policy.public.indexOf(entry)}] matches it.`);
  return { lines, isTurnedAway: false };
}

function forwardingNote({ trustedProxies }: Policy, request: PolicyRequest): string {
  const forwardedFor = request.headers('x-forwarded-for').join();
  if (forwardedFor === '') return '';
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

function explainRule(rule: Rule, request: PolicyRequest): string[] {
  const { limit, match, terms } = rule;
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
    `numbers: ${describeLimit(allowance)}, ${limit.algorithm}${allowance === limit ? '' : `, for ${source}`}`,
    ...chargesFor({ rules: [rule] }, request).map(({ key }) => `key: ${key}`),
    ...rule.by.map((part) => explainPart(part, rule, request, hits)),
    hasSlots(limit) ? 'cost: one slot' : `cost: ${rule.cost}`,
    describeExcess(allowance),
    terms?.settle && `settled from the response's ${terms.settle}`,
    terms?.refundOn.size && 'refunded on the statuses in refundOn',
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
  hits: readonly Hit[],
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
