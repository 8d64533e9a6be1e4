import type { SettledCharge } from '../admission/settlement.ts';
import { MAX_KEY_LENGTH, MAX_KEYS_PER_LIMIT } from '../core/key.ts';
import { hasSlots, UNLIMITED } from '../core/limit.ts';
import type { FaultCode } from '../core/observer.ts';
import { batchPriceOf } from './batch.ts';
import type { BodyNeeds } from './body-fields.ts';
import { matchAny, mayMatchByForm } from './match.ts';
import { METHOD_FIELD } from './overrides.ts';
import type { PolicyRequest } from './request.ts';
import { allowanceOf, costOf, isExcepted, type Rule, withFields } from './rule.ts';

/** What a request costs under some rules. */
export interface Price {
  readonly charges: readonly SettledCharge[];
  /** What limits that are lifted for its caller would have charged, for the usage history. */
  readonly unlimited?: readonly SettledCharge[] | undefined;
  /** Set if the request is turned away, whatever its limits say. */
  readonly fault?: FaultCode | undefined;
  /** With the fault CANNOT_METER, a sentence that says why. */
  readonly cause?: string | undefined;
  /** Set while more of the body may add to the charges. */
  readonly bodyNeeds?: BodyNeeds | undefined;
}

export interface PricingOptions {
  /** Whether the body has yet to be read. The rules that need it are then left for later. */
  readonly awaitsBody: boolean;
  readonly countsUnlimited: boolean;
  /** Fair queues that wait for the body. */
  readonly alsoWaiting?: Rule[] | undefined;
  /** Whether a fair queue needs a form's `_method`. */
  readonly alsoReadsMethod?: boolean | undefined;
}

/** Keys that are too many or too long are cut short, and give a fault. */
export function priceOf(
  rules: readonly Rule[],
  request: PolicyRequest,
  { awaitsBody, countsUnlimited, alsoWaiting, alsoReadsMethod = false }: PricingOptions,
): Price {
  const charges: SettledCharge[] = [];
  let unlimited: SettledCharge[] | undefined;
  let fault: FaultCode | undefined;
  let cause: string | undefined;
  let waiting = alsoWaiting?.length ? alsoWaiting : undefined;
  let readsMethod = alsoReadsMethod;
  for (const rule of rules) {
    const limit = allowanceOf(rule, request.identity);
    if (limit === UNLIMITED && !countsUnlimited) continue;
    const { tokens, settlement } = rule;
    const hits = matchAny(rule.match, request);
    if (hits.length === 0) {
      if (!awaitsBody || !mayMatchByForm(rule.match, request)) continue;
      readsMethod = true;
    } else {
      if (isExcepted(rule, request)) continue;
      if (tokens?.isFree(request)) continue;
      const why = limit !== UNLIMITED && !limit.shadow && tokens?.whyUnmetered(request);
      if (why && !fault)
        [fault, cause] = [
          'CANNOT_METER',
          `The limit ${limit.name} cannot meter this call, as ${why}.`,
        ];
    }
    if (awaitsBody && rule.bodyFields.length > 0) {
      waiting ??= [];
      waiting.push(rule);
      continue;
    }
    if (hits.length === 0) continue;
    const batch = batchPriceOf(rule, request, hits);
    if (batch?.byKey.size === 0) continue;
    const cost = batch?.total ?? costOf(rule, request, limit === UNLIMITED ? rule.limit : limit);
    if (limit === UNLIMITED) {
      unlimited ??= [];
      unlimited.push({ limit: rule.limit, key: '', cost, settlement });
      continue;
    }
    const keys = batch ? [...batch.byKey.keys()] : rule.keysOf(request, hits);
    const misfit = faultOfKeys(keys) ?? faultOfBody(rule, request);
    if (!limit.shadow) fault ??= misfit;
    for (const key of misfit ? cutShort(keys) : keys)
      charges.push({ limit, key, cost: batch?.byKey.get(key) ?? cost, settlement });
  }
  const bodyNeeds = waiting || readsMethod ? needsOf(waiting, readsMethod, request) : undefined;
  return { charges, unlimited, fault, cause, bodyNeeds };
}

/**
 * The rate limits by address, which slow the guessing of keys. Others are left out, so that a
 * stranger cannot spend what real callers share.
 */
export function addressRules({ rules }: { readonly rules: readonly Rule[] }): Rule[] {
  return rules.filter(({ by, limit }) => !hasSlots(limit) && by.some(({ kind }) => kind === 'ip'));
}

function needsOf(
  waiting: readonly Rule[] = [],
  readsMethod: boolean,
  { identity }: PolicyRequest,
): BodyNeeds {
  let fields = waiting[0]?.bodyFields ?? [];
  for (const { bodyFields } of waiting) fields = withFields(fields, bodyFields);
  return {
    fields: readsMethod ? [...fields, METHOD_FIELD] : fields,
    estimatesTokens: waiting.some(({ tokens }) => tokens),
    readsMethod,
    readsOnlyMethod: waiting.length === 0,
    isRequired: waiting.some(
      (rule) => !rule.limit.shadow && allowanceOf(rule, identity) !== UNLIMITED,
    ),
  };
}

function faultOfKeys(keys: readonly string[]): FaultCode | undefined {
  for (const key of keys) if (key.length > MAX_KEY_LENGTH) return 'KEY_TOO_LONG';
  return keys.length > MAX_KEYS_PER_LIMIT ? 'TOO_MANY_VALUES' : undefined;
}

function faultOfBody({ by, bodyFields }: Rule, { body }: PolicyRequest): FaultCode | undefined {
  const isCut =
    bodyFields.length > 0 && by.some(({ kind, name }) => kind === 'body' && !body.knows(name));
  return isCut ? 'KEY_TOO_LONG' : undefined;
}

function cutShort(keys: readonly string[]): string[] {
  return [...new Set(keys.slice(0, MAX_KEYS_PER_LIMIT).map((key) => key.slice(0, MAX_KEY_LENGTH)))];
}
