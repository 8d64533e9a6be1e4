import { type Allowance, UNLIMITED } from '../../core/limit.ts';
import type { Transaction } from '../../core/replicated-map.ts';
import { keyIdOf, newApiKey } from '../../customers/api-keys.ts';
import { type Readable, type Records, read } from '../../customers/records.ts';
import { hashApiKey } from '../../policy/identity.ts';
import { isVerified } from '../../policy/keys.ts';
import type { Call, Context } from '../api/call.ts';
import { nameIn } from '../api/fields.ts';
import type { ConsumerBody, ConsumersQuery, KeyBody } from '../api/inputs.ts';
import type { Consumer, Consumers, IssuedKey } from '../api/record-answers.ts';
import { ApiError, badField } from '../api-error.ts';
import { liftBansOn } from './bans.ts';
import { change, knownCustomers, notFound, readOnly, timeText, write } from './change.ts';
import { forEachOf, PageOfNames } from './paging.ts';
import { checkLimits, checkPlan } from './plan-checks.ts';

const MAX_KEYS = 100;

function describe({ listed, live }: Context, source: Readable, name: string): Consumer | undefined {
  const listing = listed.listing(name);
  const record = listing ?? read(source, 'consumer', name);
  if (record === undefined) return undefined;
  const { tenant, limits = {} } = record;
  const plan = listed.consumer(name)?.plan ?? planOf(listed, source, tenant) ?? record.plan;
  const keys = [...(listing?.keys ?? []), ...live.keyHashesOf(name)].map((hash) => {
    const { createdAt, expiresAt } = read(source, 'key', hash) ?? {};
    return { id: keyIdOf(hash), createdAt: timeText(createdAt), expiresAt: timeText(expiresAt) };
  });
  return {
    name,
    tenant: tenant ?? null,
    plan: plan ?? null,
    limits,
    keys,
    source: listing ? 'policy' : 'api',
  };
}

function planOf(
  listed: Context['listed'],
  source: Readable,
  tenant: string | undefined,
): string | undefined {
  return tenant !== undefined && listed.hasTenant(tenant)
    ? listed.planOf(tenant)
    : read(source, 'tenant', tenant)?.plan;
}

export async function listConsumers(
  context: Context,
  { query }: Call<ConsumersQuery>,
): Promise<Consumers> {
  const { listed, live } = context;
  await live.indexKeys();
  const map = await knownCustomers(context);
  const [page, wanted] = [new PageOfNames(query), query.tenant];
  for (const { consumer = '', tenant } of listed.consumers()) {
    if (wanted === undefined || tenant === wanted) page.offer(consumer, () => tenant ?? '');
  }
  await forEachOf(map, 'consumer', (name, text) => {
    const tenant = (): string => JSON.parse(text).tenant ?? '';
    if (wanted === undefined || tenant() === wanted) page.offer(name, tenant);
  });
  const { names, next } = page.finish();
  return { consumers: names.flatMap((name) => describe(context, map, name) ?? []), next };
}

export async function getConsumer(context: Context, { names }: Call): Promise<Consumer> {
  await context.live.indexKeys();
  const consumer = describe(context, await knownCustomers(context), names[0] as string);
  if (consumer === undefined) throw notFound('consumer');
  return consumer;
}

export async function putConsumer(
  context: Context,
  call: Call<unknown, ConsumerBody>,
): Promise<Consumer> {
  const { policy, listed } = context;
  const [consumer, { tenant, plan, limits }] = [nameIn(call.names), call.body];
  if (listed.listing(consumer)) throw readOnly('consumer');
  checkPlan(policy, plan);
  if (tenant === undefined) checkNeedsNoTenant(context, plan);
  // A removal whose answer was lost may have left some.
  await liftBansOn(context, 'consumer', consumer);
  return change(context, call, (transaction) => {
    const before = read(transaction, 'consumer', consumer);
    // An import may have left keys of an earlier consumer of this name.
    for (const hash of before ? [] : context.live.keyHashesOf(consumer))
      write(transaction, 'key', hash, undefined);
    if (tenant !== undefined) join(context, transaction, tenant, plan);
    checkLimits(policy, planOf(listed, transaction, tenant) ?? plan, limits, ['consumer']);
    write(transaction, 'consumer', consumer, {
      tenant,
      plan: tenant === undefined ? plan : undefined,
      limits,
    });
    return {
      value: describe(context, transaction, consumer) as Consumer,
      message: before ? 'changed a consumer' : 'added a consumer',
      details: { consumer, tenant, plan, limits, before },
    };
  });
}

/** Such a consumer would be limited by its address, and quietly not get what it pays for. */
function checkNeedsNoTenant({ policy }: Context, plan = ''): void {
  for (const { limit, by, plans } of [...policy.rules, ...policy.queues]) {
    const verified = by.filter(isVerified);
    const allowance: Allowance = plans.get(plan) ?? UNLIMITED;
    if (allowance === UNLIMITED || !verified.every(({ kind }) => kind === 'tenant')) continue;
    throw badField(
      'tenant',
      `is required, as this plan changes the limit ${limit.name}, which is by tenant`,
    );
  }
}

/** A tenant has one plan. One that is new, or has none, takes that of its consumer. */
function join(
  { listed }: Context,
  transaction: Transaction,
  tenant: string,
  plan: string | undefined,
): void {
  const isListed = listed.hasTenant(tenant);
  const shared = planOf(listed, transaction, tenant);
  if (plan !== undefined && plan !== shared && (shared !== undefined || isListed)) {
    throw badField('plan', "differs from its tenant's: leave it out, or change the tenant's plan");
  }
  if (isListed) return;
  // Written even if it is the same, so that a node which is removing it just now must look again.
  write(transaction, 'tenant', tenant, {
    ...read(transaction, 'tenant', tenant),
    plan: plan ?? shared,
  });
}

function editable(
  { listed }: Context,
  transaction: Transaction,
  consumer: string,
): Records['consumer'] {
  if (listed.listing(consumer)) throw readOnly('consumer');
  const record = read(transaction, 'consumer', consumer);
  if (record === undefined) throw notFound('consumer');
  return record;
}

export async function deleteConsumer(context: Context, call: Call): Promise<undefined> {
  const consumer = call.names[0] as string;
  await change(context, call, (transaction) => {
    const before = editable(context, transaction, consumer);
    for (const hash of context.live.keyHashesOf(consumer))
      write(transaction, 'key', hash, undefined);
    write(transaction, 'consumer', consumer, undefined);
    return { value: undefined, message: 'removed a consumer', details: { consumer, before } };
  }).finally(() => liftBansOn(context, 'consumer', consumer));
}

export function addKey(context: Context, call: Call<unknown, KeyBody>): Promise<IssuedKey> {
  const { live, listed } = context;
  const [consumer, { hash: given, expiresAt }] = [call.names[0] as string, call.body];
  const key = given === undefined ? newApiKey() : undefined;
  const hash = given ?? hashApiKey(key as string);
  return change(context, call, (transaction) => {
    const record = editable(context, transaction, consumer);
    const createdAt = Math.floor(live.map.now);
    if (expiresAt !== undefined && expiresAt <= createdAt)
      throw badField('expiresAt', 'is in the past');
    if (listed.holderOf(hash) || read(transaction, 'key', hash))
      throw new ApiError('IN_USE', 'hash: that key is already in use.');
    if (live.keyHashesOf(consumer).length >= MAX_KEYS)
      throw new ApiError('IN_USE', `A consumer may have ${MAX_KEYS} keys. Revoke one first.`);
    write(transaction, 'key', hash, { consumer, createdAt, expiresAt });
    // So that a node which is removing this consumer just now must look again, and finds this key.
    write(transaction, 'consumer', consumer, record);
    const id = keyIdOf(hash);
    return {
      value: { id, key },
      message: 'issued a key',
      details: { consumer, id, expiresAt: timeText(expiresAt) },
    };
  });
}

export function revokeKey(context: Context, call: Call): Promise<undefined> {
  const [consumer = '', id] = call.names;
  return change(context, call, (transaction) => {
    const hashes = context.live.keyHashesOf(consumer).filter((hash) => keyIdOf(hash) === id);
    if (hashes.length === 0)
      throw context.listed.listing(consumer) ? readOnly('consumer') : notFound('key');
    if (hashes.some((hash) => context.listed.holderOf(hash))) throw readOnly('key');
    for (const hash of hashes) write(transaction, 'key', hash, undefined);
    return { value: undefined, message: 'revoked a key', details: { consumer, id } };
  });
}
