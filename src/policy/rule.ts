import type { Settlement } from '../admission/settlement.ts';
import type { Change } from '../algorithms/allowances.ts';
import type { Problem } from '../algorithms/limit-options.ts';
import {
  type Allowance,
  type CustomerKind,
  hasSlots,
  type Limit,
  UNLIMITED,
  withCompanions,
} from '../core/limit.ts';
import type { Priority } from '../overload/ticket.ts';
import type { Identity } from './directory.ts';
import { type KeyOptions, type KeyPart, type KeyReader, keyReader, verifiedValue } from './keys.ts';
import { type Match, matchAny, matchesStrictly } from './match.ts';
import type { PolicyRequest, SentRequest } from './request.ts';

export interface MatchedCost {
  readonly match: readonly Match[];
  readonly cost: number;
}

export interface Priorities {
  readonly high: readonly Match[];
  readonly low: readonly Match[];
}

/** How a limit on a language model's tokens, or on their price, charges a call. */
export interface TokenPricing {
  /** What a call is settled to, in words. */
  readonly measure: string;
  /** The fields of the body that it reads. */
  readonly fields: readonly string[];
  isFree(request: PolicyRequest): boolean;
  /** Why it could not tell what a call costs, as far as the request has been read. */
  whyUnmetered(request: PolicyRequest): string | undefined;
  /** What to charge until the answer says. `usualOutput` stands in if the call sets no cap. */
  reservation(request: PolicyRequest, limit: Limit, usualOutput: number): number;
}

/** A limit, with the requests that it applies to and how they are keyed and priced. */
export interface Rule {
  /** For callers with neither a plan nor numbers of their own. */
  readonly limit: Limit;
  /** One of these must hold. */
  readonly match: readonly Match[];
  /** Requests that it is lifted for. */
  readonly except: readonly Match[];
  readonly by: readonly KeyPart[];
  readonly keyOptions: KeyOptions;
  readonly keysOf: KeyReader;
  readonly cost: number;
  /** What a middleware's function or a log says that a request costs, which outranks the rest. */
  readonly statedCost: ((sent: SentRequest) => number | undefined) | undefined;
  /** The first that matches takes the place of `cost`. */
  readonly costs: readonly MatchedCost[];
  /** Set if it counts a language model's tokens or their price. Its costs are then the output to reserve where a request sets no cap. */
  readonly tokens: TokenPricing | undefined;
  /** For a fair queue: which requests go first and last, or a middleware's function that says. */
  readonly priority: Priorities | ((sent: SentRequest) => Priority) | undefined;
  /** The fields of the body that any part of it reads. */
  readonly bodyFields: readonly string[];
  readonly settlement: Settlement | undefined;
  /** By the plan's name in lower case. */
  readonly plans: ReadonlyMap<string, Allowance>;
  /** Set where an application names both the key and the plan, so that nothing is left to verify. */
  readonly trustsPlan?: boolean | undefined;
  /** By the consumer's name. */
  readonly overrides: ReadonlyMap<string, Allowance>;
  /** A plan's numbers with further changes, of which later ones outrank earlier ones. */
  readonly vary?:
    | ((plan: string | undefined, ...changes: Change[]) => Allowance | Problem[])
    | undefined;
}

/** A rule that matches every request, is by address and costs 1, unless `parts` says otherwise. */
export function ruleOf(limit: Limit, keyOptions: KeyOptions, parts: Partial<Rule>): Rule {
  const { by = [{ kind: 'ip', name: '' }], match = [{}], cost = 1, settlement } = parts;
  const { except = [], costs = [], statedCost, tokens, priority } = parts;
  const { keysOf = keyReader(by, keyOptions), plans = new Map(), overrides = new Map() } = parts;
  const conditions = matchesOf({ match, except, costs, priority }).flatMap(({ body = [] }) =>
    body.flat(),
  );
  const bodyFields = [...by.filter(({ kind }) => kind === 'body'), ...conditions].map(
    ({ name }) => name,
  );
  return {
    limit,
    match,
    except,
    by,
    keyOptions,
    keysOf,
    cost,
    costs,
    statedCost,
    tokens,
    priority,
    bodyFields: tokens ? withFields(tokens.fields, bodyFields) : bodyFields,
    settlement,
    plans,
    overrides,
    trustsPlan: parts.trustsPlan,
    vary: parts.vary,
  };
}

/** Gives the same list if it has them all, so that limits which share it are seen to. */
export const withFields = (
  fields: readonly string[],
  more: readonly string[],
): readonly string[] =>
  fields === more || more.every((name) => fields.includes(name)) ? fields : [...fields, ...more];

export function matchesOf({
  match,
  except,
  costs,
  priority,
}: Pick<Rule, 'match' | 'except' | 'costs' | 'priority'>): Match[] {
  const ranked = typeof priority === 'object' ? [...priority.high, ...priority.low] : [];
  return [...match, ...except, ...costs.flatMap((each) => each.match), ...ranked];
}

export function isExcepted({ except }: Rule, request: PolicyRequest): boolean {
  return except.length > 0 && except.some((match) => matchesStrictly(match, request));
}

export function costOf(rule: Rule, request: PolicyRequest, limit = rule.limit): number {
  const { statedCost, tokens } = rule;
  // Whatever a request costs, it is one request in flight.
  if (hasSlots(limit)) return 1;
  const cost = statedCost?.(request.sent) ?? matchedCostOf(rule, request);
  // A log has no bodies to estimate from.
  if (tokens === undefined || request.sent.hasBody === undefined) return cost;
  return tokens.reservation(request, limit, cost);
}

/** Where a request can be read as several, it pays the most that any of them costs. */
function matchedCostOf({ cost, costs }: Rule, request: PolicyRequest): number {
  let most = 0;
  for (const entry of costs) {
    const isSure = entry.match.some((match) => matchesStrictly(match, request));
    if (isSure || matchAny(entry.match, request).length > 0) most = Math.max(most, entry.cost);
    if (isSure) return most;
  }
  return Math.max(most, cost);
}

/** Every set of numbers that these rules can charge under. */
export function limitsOf(rules: readonly Rule[]): Limit[] {
  const all = rules.flatMap(({ limit, plans, overrides }) => [
    limit,
    ...plans.values(),
    ...overrides.values(),
  ]);
  return withCompanions([...new Set(all)].filter((allowance) => allowance !== UNLIMITED));
}

export function allowanceOf(rule: Rule, identity: Identity | undefined): Allowance {
  if (identity === undefined) return rule.limit;
  const allowance = numbersOf(rule, identity);
  const { cycle } = identity;
  return cycle && allowance !== UNLIMITED && allowance.monthly && isKeyedBy(rule, identity)
    ? cycle.variantOf(allowance)
    : allowance;
}

/** Whether a customer's name is part of its key, so that nobody else shares its bucket. */
function isKeyedBy({ by }: Rule, { consumer, tenant }: Identity): boolean {
  for (const { kind } of by)
    if (
      (kind === 'tenant' && tenant !== undefined) ||
      (kind === 'consumer' && consumer !== undefined)
    )
      return true;
  return false;
}

/** What a limit is by, if its key is one customer's name and nothing else. */
export function customerKindOf(by: readonly KeyPart[] = []): CustomerKind | undefined {
  const kind = by.length === 1 ? by[0]?.kind : undefined;
  return kind === 'tenant' || kind === 'consumer' ? kind : undefined;
}

function numbersOf(rule: Rule, identity: Identity): Allowance {
  const special =
    identity.own?.get(rule.limit.name) ??
    rule.overrides.get(identity.consumer ?? '') ??
    rule.plans.get(identity.plan ?? '');
  if (special === undefined || special === UNLIMITED) return special ?? rule.limit;
  if (rule.trustsPlan) return special;
  // A bucket that falls back to the address is shared with strangers, who must not gain by it.
  return rule.by.some((part) => verifiedValue(identity, part)) ? special : rule.limit;
}
