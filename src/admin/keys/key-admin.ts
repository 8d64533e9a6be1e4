import { Bans } from '../../admission/bans.ts';
import { topUp } from '../../admission/top-up.ts';
import { loneValueOf } from '../../core/key.ts';
import { hasSlots, type Limit, UNLIMITED } from '../../core/limit.ts';
import { numberOf } from '../../core/money.ts';
import { saveToDisk } from '../../core/store-roles.ts';
import { readCount } from '../../core/values.ts';
import { plansOf } from '../../customers/plans.ts';
import { customerKindOf, type Rule } from '../../policy/rule.ts';
import type { Call, Context } from '../api/call.ts';
import type { BalanceBody } from '../api/inputs.ts';
import type { Balances, Change } from '../api/node-answers.ts';
import { ApiError, badField, unknownLimit } from '../api-error.ts';
import { noteChange } from '../customers/change.ts';
import { KeyLookup } from './key-lookup.ts';
import { balancesOf, type KeyState, keyStateOf } from './key-state.ts';
import { once } from './once.ts';
import type { Subject } from './related-keys.ts';

type BalanceCall = Call<unknown, BalanceBody>;

export async function lookUpKey(context: Context, { body }: BalanceCall): Promise<Balances> {
  const lookup = await lookupOf(context, body);
  return lookup.answer(body.limit === undefined ? undefined : ruleOf(context, body.limit));
}

export async function balancesOfCustomer(
  context: Context,
  customer: Partial<Subject>,
): Promise<Balances> {
  return (await lookupOf(context, { key: '' })).answerFor(customer);
}

/** Tops a key up if the body has `tokens`, and otherwise resets it. */
export async function adjustKey(context: Context, call: BalanceCall): Promise<Balances> {
  const { store } = context;
  const lookup = await lookupOf(context, call.body);
  const before = adjustable(await lookup.findIn(ruleOf(context, call.body.limit)));
  const tokens = topUpIn(call.body, before.candidate.rule);
  const change = await once(context, call, () => adjust(context, before, tokens, call));
  return { ...balancesOf(store, [await keyStateOf(context, before.candidate)]), change };
}

async function lookupOf(context: Context, body: BalanceBody): Promise<KeyLookup> {
  if (body.plan !== undefined && !plansOf(context.policy).has(body.plan))
    throw new ApiError('UNKNOWN_PLAN', 'The policy has no plan of that name.');
  return new KeyLookup(context, await context.recentCallers(), body);
}

function ruleOf({ policy }: Context, name: string | undefined): Rule {
  if (policy.queues.some(({ limit }) => limit.name === name))
    throw badField('limit', 'is a fair queue, which keeps no balances: see queues in /api/status');
  const rule = policy.rules.find(({ limit }) => limit.name === name);
  if (rule === undefined) throw unknownLimit();
  return rule;
}

function adjustable(found: KeyState[]): KeyState {
  const first = found[0] as KeyState;
  if (hasSlots(first.candidate.rule.limit)) {
    throw new ApiError('NOT_ADJUSTABLE', 'A slot frees itself when its request ends.');
  }
  if (first.candidate.allowance === UNLIMITED) {
    throw new ApiError('NOT_ADJUSTABLE', 'This limit is lifted for that key.');
  }
  if (first.degraded) {
    throw new ApiError('STORE_UNAVAILABLE', 'Redis is away, so nothing was changed. Try again.');
  }
  if (found.length > 1) {
    throw new ApiError('AMBIGUOUS_KEY', 'That stands for several keys: look it up and send one.');
  }
  return first;
}

/** In the limit's own count. Undefined for a reset. */
function topUpIn({ tokens }: BalanceBody, { limit }: Rule): number | undefined {
  try {
    return tokens === undefined ? undefined : readCount(tokens, 1, limit);
  } catch (error) {
    throw badField('tokens', (error as Error).message);
  }
}

async function adjust(
  context: Context,
  before: KeyState,
  tokens: number | undefined,
  { actor }: BalanceCall,
): Promise<Change> {
  const { store, log } = context;
  const action = tokens === undefined ? 'reset' : 'top-up';
  const { key, plan } = before.candidate;
  const limit = before.candidate.allowance as Limit;
  if (tokens === undefined) {
    await Promise.all([store.reset([{ limit, key }]), Bans.of(store)?.lift({ limit, key })]);
  } else {
    await topUp(store, { limit, key }, tokens);
  }
  await saveToDisk(store).catch(({ message }: Error) => {
    throw new ApiError(
      'STORE_UNAVAILABLE',
      `The state folder cannot be written (${message}). The change has taken effect, but a restart would undo it.`,
    );
  });
  const after = await keyStateOf(context, before.candidate);
  const kind = customerKindOf(before.candidate.rule.by);
  const entry = {
    ...(kind && { [kind]: loneValueOf(key) }),
    limit: limit.name,
    key,
    plan,
    currency: limit.currency,
    tokens: tokens && numberOf(limit, tokens),
    before: before.balance.remaining,
  };
  if (after.degraded) {
    log.warn({ action, ...entry, ...actor }, 'a change to a key may not have reached Redis');
    throw new ApiError(
      'STORE_UNAVAILABLE',
      'Redis went away, so the change may not have reached the fleet. Look the key up when it is back.',
    );
  }
  const message = action === 'reset' ? 'reset a key' : 'topped up a key';
  await noteChange(context, actor, message, { ...entry, after: after.balance.remaining });
  // Traffic and refills also move the balance, so the difference would not tell what was given.
  const given = tokens && Math.min(tokens, limit.capacity - before.net);
  return {
    currency: limit.currency,
    before: numberOf(limit, before.net),
    after: numberOf(limit, after.net),
    given: given && numberOf(limit, given),
  };
}
