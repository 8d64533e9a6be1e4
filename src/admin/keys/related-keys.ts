import { combineKeys, escapeKeyPart, GLOBAL_KEY, namePart, splitKey } from '../../core/key.ts';
import type { KeyPart } from '../../policy/keys.ts';
import type { Rule } from '../../policy/rule.ts';
import type { Context } from '../api/call.ts';
import { storedConsumersOf } from '../customers/scan.ts';
import type { LimitKey } from './recent-callers.ts';

const MAX_CONSUMERS = 200;
const MAX_KEYS = 1000;
const USUAL_METHODS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'];

/** Whom a look-up is about. */
export interface Subject {
  readonly consumer: string | undefined;
  readonly tenant: string | undefined;
  /** The parts of stored keys that stand for it. */
  readonly parts: readonly string[];
}

/** Keys that its requests are charged to as well: its consumers', shared ones, and those that it is part of. */
export async function relatedKeys(
  context: Context,
  subject: Subject,
  seen: readonly LimitKey[],
): Promise<LimitKey[]> {
  const consumers = new Set((await consumersOf(context, subject)).map(namePart));
  const someConsumers = [...consumers].slice(0, MAX_CONSUMERS);
  const tenants = subject.tenant === undefined ? [] : [namePart(subject.tenant)];
  const isKnown = consumers.size + tenants.length > 0;
  const valuesOf = (rule: Rule, { kind }: KeyPart): string[] => {
    if (kind === 'consumer') return someConsumers;
    if (kind === 'tenant') return tenants;
    if (kind === 'global') return [GLOBAL_KEY];
    return kind === 'endpoint' ? endpointsOf(rule) : [];
  };
  const standsForIt = (part: string, kind: KeyPart['kind'] | undefined): boolean =>
    subject.parts.includes(part) || (kind === 'consumer' && consumers.has(part));

  const keysOf = (rule: Rule): LimitKey[] => {
    const [{ by }, { name }] = [rule, rule.limit];
    const recent = seen
      .filter(({ limit }) => limit === name)
      .map(({ key }) => key)
      .filter((key) => splitKey(key).some((part, i) => standsForIt(part, by[i]?.kind)));
    const possible = isKnown ? combine(by.map((part) => valuesOf(rule, part))) : [];
    return [...new Set([...recent, ...possible])].map((key) => ({ limit: name, key }));
  };
  const { rules } = context.policy;
  return rules.flatMap((rule) => keysOf(rule).slice(0, Math.ceil(MAX_KEYS / rules.length)));
}

async function consumersOf(
  { listed, live }: Context,
  { consumer, tenant }: Subject,
): Promise<string[]> {
  if (consumer !== undefined) return [consumer];
  if (tenant === undefined) return [];
  const names = listed
    .consumers()
    .flatMap((each) => (each.tenant === tenant && each.consumer) || []);
  return [...names, ...(await storedConsumersOf(live, tenant))];
}

const endpointsOf = ({ match }: Rule): string[] =>
  match.flatMap(({ method = USUAL_METHODS, path = [] }) =>
    path.flatMap(({ text }) => method.map((each) => `${each} ${escapeKeyPart(text)}`)),
  );

const combine = (parts: string[][]): string[] =>
  parts.reduce((starts, ends) => combineKeys(starts, ends).slice(0, MAX_KEYS));
