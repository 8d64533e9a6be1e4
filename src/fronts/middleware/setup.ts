import { escapeKeyPart } from '../../core/key.ts';
import { hasSlots } from '../../core/limit.ts';
import type { Store } from '../../core/store.ts';
import { readWholeNumber } from '../../core/values.ts';
import { checkCost } from '../../limiter/charges.ts';
import type { PlannedLimit } from '../../limiter/plans.ts';
import { readLimits } from '../../limiter/read-limits.ts';
import type { PlannedLimitOptions } from '../../limiter/types.ts';
import { combinations, type KeyOptions, valuesOrAddress } from '../../policy/keys.ts';
import {
  parseSettle,
  readHeaderStyles,
  readKeyOptions,
  readStatuses,
  readTrust,
  settlementOf,
} from '../../policy/options.ts';
import { createPolicy, type Policy } from '../../policy/policy.ts';
import { joinRefusals } from '../../policy/refusals.ts';
import type { SentRequest } from '../../policy/request.ts';
import { type Rule, ruleOf } from '../../policy/rule.ts';
import type { Refusal } from '../../policy/settings.ts';
import { memoryStore } from '../../stores/memory/memory-store.ts';
import { valuesIn } from './key-values.ts';
import type { InlineOptions, KeyFunction, LoadedPolicy, Terms } from './options.ts';
import type { Questions } from './questions.ts';
import { readRefusal } from './read-refusal.ts';
import { type KeyForm, keyFormOf, VerbKeys } from './verb-keys.ts';

/** What a middleware's options come to. */
export interface Setup {
  readonly policy: Policy;
  readonly store: Store;
  readonly verbKeys: VerbKeys;
  /** Reads what the option `plan` gave. */
  readonly planOf?: ((sent: SentRequest) => unknown) | undefined;
  /** Whether a limit has nothing but the address to go by. */
  readonly needsAddress: boolean;
}

export function setupFromFile(
  loaded: LoadedPolicy,
  others: object,
  store: Store | undefined,
): Setup {
  if (typeof loaded?.openStore !== 'function') {
    throw new TypeError('policy must be what `await loadPolicy(file)` in weirgate/policy gives');
  }
  const [stray] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (stray !== undefined) {
    throw new TypeError(
      `"${stray}" cannot stand beside policy, as ${loaded.file} has the limits and their settings`,
    );
  }
  const { rules } = loaded.settings;
  const forms = new Map(rules.map((rule) => [rule.limit.name, keyFormOf(rule)]));
  return {
    policy: loaded.settings,
    store: store ?? loaded.openStore(),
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
  store: Store = memoryStore(),
): Setup {
  const { plan, trustedProxies, ipv6Prefix, headers, maxWaiting, ...described } = options;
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
  const keyOptions = readKeyOptions(ipv6Prefix);
  const rules: Rule[] = [];
  const forms = new Map<string, KeyForm>();
  const refusals = new Map<string, Refusal>();
  const keys = new Set<Terms<Request>['key']>();
  for (const planned of limits) {
    const { name } = planned.limit;
    const own: Terms<Request> = options.limits?.[name] ?? {};
    const terms = {
      key: own.key ?? options.key,
      cost: own.cost ?? options.cost,
      settle: own.settle ?? options.settle,
      refundOn: own.refundOn ?? options.refundOn,
    };
    const rule = ruleFrom(planned, terms, keyOptions, questions);
    const parts = partsOf(terms.key);
    const refusal = joinRefusals(
      readOption('refusal', options.refusal, readRefusal),
      readOption('refusal', own.refusal, readRefusal),
    );
    rules.push(rule);
    keys.add(terms.key);
    forms.set(name, parts?.map(() => (value) => `=${keeperFor(parts)(value)}`) ?? keyFormOf(rule));
    if (refusal) refusals.set(name, refusal);
  }
  return {
    policy: createPolicy({
      rules,
      refusals,
      trustedProxies: readOption('trustedProxies', trustedProxies, readTrust),
      headers: readOption('headers', headers, readHeaderStyles),
      maxWaiting: readOption('maxWaiting', maxWaiting, (value) => readWholeNumber(value, 0)),
    }),
    store,
    verbKeys: new VerbKeys(rules, forms, keys.size === 1),
    planOf: plan === undefined ? undefined : questions.add('plan', plan),
    needsAddress: keys.has(undefined),
  };
}

type Bare<Options> = Options extends unknown ? Omit<Options, keyof Terms<unknown>> : never;

function withoutTerms<Options extends Terms<never>>(options: Options): Bare<Options> {
  const { key, cost, settle, refundOn, refusal, ...rest } = options;
  return rest as Bare<Options>;
}

function ruleFrom<Request>(
  { limit, plans }: PlannedLimit,
  { key, cost = 1, settle, refundOn }: Terms<Request>,
  keyOptions: KeyOptions,
  questions: Questions<Request>,
): Rule {
  const readers = partsOf(key)?.map((part, _, parts) => {
    const answerIn = questions.add('key', part);
    return valuesOrAddress(
      ({ sent }) => valuesIn(answerIn(sent)),
      keeperFor(parts),
      keyOptions.ipv6Prefix,
    );
  });
  const costIn =
    typeof cost === 'function' && !hasSlots(limit) ? questions.add('cost', cost) : undefined;
  return ruleOf(limit, keyOptions, {
    plans,
    trustsPlan: true,
    keysOf: readers && combinations(readers),
    cost: typeof cost === 'function' ? 1 : checkCost(cost),
    statedCost: costIn && ((sent) => checkCost(costIn(sent))),
    settlement: settlementOf(
      readOption('settle', settle, (value) => parseSettle(String(value))),
      readOption('refundOn', refundOn, readStatuses),
    ),
  });
}

function partsOf<Request>(key: Terms<Request>['key']): KeyFunction<Request>[] | undefined {
  const parts = key === undefined ? undefined : [key].flat();
  if (parts?.length === 0) throw new TypeError('key must have at least one function');
  return parts;
}

/** Parts that are joined must not run into each other. */
const keeperFor = (parts: readonly unknown[]): ((value: string) => string) =>
  parts.length > 1 ? escapeKeyPart : String;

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
