import { hasSlots, type Limit } from '../../core/limit.ts';
import type { Store } from '../../core/store.ts';
import { readWholeNumber } from '../../core/values.ts';
import { readHeaderStyles } from '../../http/header-styles.ts';
import { parseHeaderName } from '../../http/headers.ts';
import type { Refusal } from '../../http/refusal.ts';
import { checkCost, NEEDS_QUEUE, readPriority } from '../../limiter/charges.ts';
import { readPlan } from '../../limiter/plans.ts';
import { readLimits } from '../../limiter/read-limits.ts';
import type { PlannedLimitOptions } from '../../limiter/types.ts';
import type { Identity } from '../../policy/directory.ts';
import {
  parseSettle,
  readKeyOptions,
  readStatuses,
  readTrust,
  settlementOf,
} from '../../policy/options.ts';
import { createPolicy, type Policy } from '../../policy/policy.ts';
import { joinRefusals } from '../../policy/refusals.ts';
import type { SentRequest } from '../../policy/request.ts';
import { type Rule, ruleOf } from '../../policy/rule.ts';
import { readIdentified } from './identified.ts';
import { keyingOf } from './key-sources.ts';
import type { InlineOptions, PolicyOptions, ProxyOptions, Terms } from './options.ts';
import type { Questions } from './questions.ts';
import { readRefusal } from './read-refusal.ts';
import { type KeyForm, partFormOf, VerbKeys } from './verb-keys.ts';

/** What a middleware's options come to. */
export interface Setup {
  readonly policy: Policy;
  readonly verbKeys: VerbKeys;
  /** Reads who is calling from what the option `plan` or `identify` gave. */
  readonly callerOf?: ((sent: SentRequest) => Identity | undefined) | undefined;
  /** Whether a limit has nothing but the address to go by. */
  readonly needsAddress: boolean;
  readonly readsBody: boolean;
  /** Whether it is left to the framework to say which proxies are trusted. */
  readonly followsFramework: boolean;
}

export const readsBody = ({ rules, queues }: Policy): boolean =>
  [...rules, ...queues].some(({ bodyFields }) => bodyFields.length > 0);

export function setupFromPolicy<Request>(
  options: PolicyOptions<Request>,
  questions: Questions<Request>,
): Setup {
  const { policy: loaded, identify, trustedProxies, addressHeader, ...others } = options;
  if (typeof loaded?.openStore !== 'function') {
    throw new TypeError(
      'policy must be what `await loadPolicy(fileOrObject)` in weirgate/policy gives',
    );
  }
  const [stray] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (stray !== undefined) {
    throw new TypeError(
      `"${stray}" cannot stand beside policy, as ${loaded.file} has the limits and their settings`,
    );
  }
  const { settings } = loaded;
  const { refusesUnknown } = settings;
  if (refusesUnknown && !settings.directory?.hasKeys && !settings.tokens && !identify) {
    throw new TypeError(
      `unknownCallers in ${loaded.file} would refuse every caller: add consumers or jwt, or give identify`,
    );
  }
  const answerIn =
    identify === undefined ? undefined : questions.add('identify', identify, refusesUnknown);
  const proxies = readProxies(options);
  const rules = [...settings.rules, ...settings.queues];
  const forms = new Map(
    rules.map(({ limit, by, keyOptions }) => [
      limit.name,
      by.map((part) => partFormOf(part, keyOptions)),
    ]),
  );
  return {
    policy: {
      ...settings,
      trustedProxies: proxies.trustedProxies ?? settings.trustedProxies,
      addressHeader: addressHeader === undefined ? settings.addressHeader : proxies.addressHeader,
    },
    callerOf: answerIn && ((sent) => readIdentified(answerIn(sent), refusesUnknown)),
    readsBody: readsBody(settings),
    followsFramework: trustedProxies === undefined && !settings.namesProxies,
    verbKeys: new VerbKeys(
      rules,
      forms,
      new Set(rules.map(({ by }) => JSON.stringify(by))).size === 1,
    ),
    needsAddress: rules.some(({ by }) => by.some(({ kind }) => kind === 'ip')),
  };
}

export function setupFromCode<Request>(
  options: InlineOptions<Request>,
  questions: Questions<Request>,
  store: Store,
): Setup {
  if ((options as Partial<PolicyOptions<Request>>).identify !== undefined)
    throw new TypeError('identify goes with policy. For limits in code, use key and plan');
  const { plan, trustedProxies, addressHeader, ipv6Prefix, headers, maxWaiting, ...described } =
    options;
  const { limits: several, ...rest } = withoutTerms(described);
  const plain =
    several && Object.entries(several).map(([name, each]) => [name, each && withoutTerms(each)]);
  const limits = readLimits(
    plain ? { ...rest, limits: Object.fromEntries(plain) } : (rest as PlannedLimitOptions),
    store,
  );
  if (limits.some(({ plans }) => plans.size > 0) && plan === undefined) {
    throw new TypeError("plans needs plan, a function of the request that gives the caller's");
  }
  if (options.priority !== undefined && !limits.some(({ limit }) => limit.fairQueue))
    throw new TypeError(NEEDS_QUEUE);
  const keyOptions = readKeyOptions(ipv6Prefix);
  const rules: Rule[] = [];
  const forms = new Map<string, KeyForm>();
  const refusals = new Map<string, Refusal>();
  const keys = new Set<unknown>();
  const commonRefusal = readOption('refusal', options.refusal, readRefusal);
  let needsAddress = false;
  for (const { limit, plans } of limits) {
    const own: Terms<Request> = options.limits?.[limit.name] ?? {};
    const key = own.key ?? options.key;
    const { keysOf, form, needsAddress: isByAddress } = keyingOf(key, keyOptions, questions);
    const pricing = pricingOf(limit, own, options, questions);
    const priority = priorityOf(limit, own, options, questions);
    const refusal = joinRefusals(commonRefusal, readOption('refusal', own.refusal, readRefusal));
    rules.push(
      ruleOf(limit, keyOptions, { ...pricing, priority, keysOf, plans, trustsPlan: true }),
    );
    forms.set(limit.name, form);
    if (refusal) refusals.set(limit.name, refusal);
    keys.add(key);
    needsAddress ||= isByAddress;
  }
  const planIn = plan === undefined ? undefined : questions.add('plan', plan);
  return {
    policy: createPolicy({
      rules,
      refusals,
      ...readProxies(options),
      headers: readOption('headers', headers, readHeaderStyles),
      maxWaiting: readOption('maxWaiting', maxWaiting, (value) => readWholeNumber(value, 0)),
    }),
    verbKeys: new VerbKeys(rules, forms, keys.size === 1),
    callerOf: planIn && ((sent) => callerOn(readPlan(planIn(sent)))),
    needsAddress,
    readsBody: false,
    followsFramework: trustedProxies === undefined,
  };
}

const callerOn = (plan: string | undefined): Identity | undefined =>
  plan === undefined ? undefined : { plan };

function readProxies(options: ProxyOptions): Partial<Pick<Policy, keyof ProxyOptions>> {
  const header = readOption('addressHeader', options.addressHeader, (name) => {
    if (typeof name !== 'string') throw new RangeError("must be a header's name");
    return parseHeaderName(name);
  });
  return {
    trustedProxies: readOption('trustedProxies', options.trustedProxies, readTrust),
    addressHeader: header === 'x-forwarded-for' ? undefined : header,
  };
}

type Bare<Options> = Options extends unknown ? Omit<Options, keyof Terms<unknown>> : never;

function withoutTerms<Options extends Terms<never>>(options: Options): Bare<Options> {
  const { key, cost, priority, settle, refundOn, refusal, ...rest } = options;
  return rest as Bare<Options>;
}

function pricingOf<Request>(
  limit: Limit,
  own: Terms<Request>,
  common: Terms<Request>,
  questions: Questions<Request>,
): Pick<Rule, 'cost' | 'statedCost' | 'settlement'> {
  const cost = own.cost ?? common.cost ?? 1;
  const costIn =
    typeof cost === 'function' && !hasSlots(limit) ? questions.add('cost', cost) : undefined;
  return {
    cost: typeof cost === 'function' ? 1 : checkCost(cost),
    statedCost: costIn && ((sent) => checkCost(costIn(sent))),
    settlement: settlementOf(
      readOption('settle', own.settle ?? common.settle, (value) => parseSettle(String(value))),
      readOption('refundOn', own.refundOn ?? common.refundOn, readStatuses),
    ),
  };
}

function priorityOf<Request>(
  limit: Limit,
  own: Terms<Request>,
  common: Terms<Request>,
  questions: Questions<Request>,
): Rule['priority'] {
  if (own.priority !== undefined && !limit.fairQueue) throw new TypeError(NEEDS_QUEUE);
  const priority = limit.fairQueue && (own.priority ?? common.priority);
  if (priority === undefined) return undefined;
  const answerIn = questions.add('priority', priority);
  return (sent) => readPriority(answerIn(sent));
}

function readOption<Value>(
  name: string,
  given: unknown,
  read: (given: unknown) => Value,
): Value | undefined {
  try {
    return given === undefined ? undefined : read(given);
  } catch (error) {
    throw new RangeError(`${name}: ${(error as Error).message}`);
  }
}
