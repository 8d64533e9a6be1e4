import { Bans } from '../admission/bans.ts';
import { topUp } from '../admission/top-up.ts';
import { hasSlots, type Limit, UNLIMITED } from '../core/limit.ts';
import { saveToDisk } from '../core/store-roles.ts';
import { ApiError, badField, unknownLimit } from './api-error.ts';
import type { Context } from './customers/call.ts';
import type { Balances, Change } from './dashboard/api-types.ts';
import { balancesOf, type Finding, findingOf } from './finding.ts';
import { KeyLookup } from './key-lookup.ts';
import { once } from './once.ts';
import type { KeyRequest } from './requests.ts';
import type { Sightings } from './sightings.ts';

/** Shows, resets or tops up a key. */
export async function serveKey(
  context: Context,
  sightings: Sightings,
  request: KeyRequest,
): Promise<Balances> {
  const { policy, store } = context;
  checkPlan(context, request.plan);
  const lookup = new KeyLookup(context, sightings, request);
  if (request.limit === undefined) return lookup.answer(undefined);
  if (policy.queues.some(({ limit }) => limit.name === request.limit))
    throw badField('limit', 'is a fair queue, which keeps no balances: see queues in /api/status');
  const rule = policy.rules.find(({ limit }) => limit.name === request.limit);
  if (rule === undefined) throw unknownLimit();
  if (request.action === 'lookup') return lookup.answer(rule);

  const before = adjustable(await lookup.findIn(rule));
  const change = await once(context, request, () => adjust(context, before, request));
  return { ...balancesOf(store, [await findingOf(store, before.candidate)]), change };
}

function checkPlan({ policy }: Context, plan: string | undefined): void {
  const { rules, queues, directory } = policy;
  if (plan === undefined || [...rules, ...queues].some(({ plans }) => plans.has(plan))) return;
  if (directory.consumers().some((consumer) => consumer.plan === plan)) return;
  throw new ApiError('UNKNOWN_PLAN', 'The policy has no plan of that name.');
}

function adjustable(found: Finding[]): Finding {
  const first = found[0] as Finding;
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

const netOf = ({ balance }: Finding): number => (balance.remaining ?? 0) - balance.debt;

async function adjust(
  { store, log }: Context,
  before: Finding,
  { action, tokens, actor }: KeyRequest,
): Promise<Change> {
  const { key, plan } = before.candidate;
  const limit = before.candidate.allowance as Limit;
  if (tokens === undefined) {
    await Promise.all([store.reset([{ limit, key }]), Bans.of(store)?.lift({ limit, key })]);
  } else {
    await topUp(store, { limit, key }, tokens);
  }
  await saveToDisk(store);
  const after = await findingOf(store, before.candidate);
  const entry = {
    limit: limit.name,
    key,
    plan,
    tokens,
    before: before.balance.remaining,
    ...actor,
  };
  if (after.degraded) {
    log.warn({ action, ...entry }, 'a change to a key may not have reached Redis');
    throw new ApiError(
      'STORE_UNAVAILABLE',
      'Redis went away, so the change may not have reached the fleet. Look the key up when it is back.',
    );
  }
  const message = action === 'reset' ? 'reset a key' : 'topped up a key';
  log.info({ ...entry, after: after.balance.remaining }, message);
  // Traffic and refills also move the balance, so the difference would not tell what was given.
  const given = tokens && Math.min(tokens, limit.capacity - netOf(before));
  return { before: netOf(before), after: netOf(after), given };
}
