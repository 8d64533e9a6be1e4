import { section, text } from '../../config/fields.ts';
import { type Allowance, UNLIMITED } from '../../core/limit.ts';
import type { Transaction } from '../../core/replicated-map.ts';
import { keyIdOf, newApiKey } from '../../customers/api-keys.ts';
import { type Readable, type Records, read } from '../../customers/records.ts';
import { hashApiKey } from '../../policy/identity.ts';
import { isVerified } from '../../policy/keys.ts';
import { ApiError, badField } from '../api-error.ts';
import type { Context, Operation } from './call.ts';
import { change, notFound, readOnly, timeText, write } from './change.ts';
import { checkLimits, checkPlan, name, nameIn, ownLimits, parse, time } from './input.ts';
import { forEachOf, PageOfNames, pageFields, refresh } from './paging.ts';

const MAX_KEYS = 100;

const body = section({
  tenant: name.optional(),
  plan: name.transform((plan) => plan.toLowerCase()).optional(),
  limits: ownLimits.optional(),
});

// No message repeats the value, which may be the key itself.
const keyHash = text((written) => {
  const hex = /^(?:sha256:)?([\da-f]{64})$/i.exec(written)?.[1];
  if (hex) return hex.toLowerCase();
  throw new RangeError('must be sha256: and 64 hex digits, never the key itself');
});

const keyBody = section({ hash: keyHash.optional(), expiresAt: time.optional() });
const listQuery = section({ ...pageFields, tenant: name.optional() });

function describe({ listed, live }: Context, source: Readable, name: string): object | undefined {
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

export const listConsumers: Operation = async (context, { query }) => {
  const { live, listed } = context;
  const { tenant: wanted, ...paging } = parse(listQuery, query);
  const page = new PageOfNames(paging);
  await refresh(live.map);
  for (const { consumer = '', tenant } of listed.consumers()) {
    if (wanted === undefined || tenant === wanted) page.offer(consumer, () => tenant ?? '');
  }
  await forEachOf(live.map, 'consumer', (name, text) => {
    const tenant = (): string => JSON.parse(text).tenant ?? '';
    if (wanted === undefined || tenant() === wanted) page.offer(name, tenant);
  });
  const { names, next } = page.finish();
  return {
    status: 200,
    value: {
      consumers: names.flatMap((name) => describe(context, live.map, name) ?? []),
      next,
    },
  };
};

export const getConsumer: Operation = async (context, { names }) => {
  await refresh(context.live.map);
  const value = describe(context, context.live.map, names[0] as string);
  if (value === undefined) throw notFound('consumer');
  return { status: 200, value };
};

export const putConsumer: Operation = (context, call) => {
  const { policy, listed } = context;
  const [consumer, { tenant, plan, limits: given }] = [nameIn(call.names), parse(body, call.body)];
  const limits = Object.keys(given ?? {}).length > 0 ? given : undefined;
  if (listed.listing(consumer)) throw readOnly('consumer');
  checkPlan(policy, plan);
  if (tenant === undefined) checkNeedsNoTenant(context, plan);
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
    const [value, message] = [
      describe(context, transaction, consumer),
      before ? 'changed a consumer' : 'added a consumer',
    ];
    return { status: 200, value, message, details: { consumer, tenant, plan, limits, before } };
  });
};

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

export const deleteConsumer: Operation = (context, call) => {
  const consumer = call.names[0] as string;
  return change(context, call, (transaction) => {
    const before = editable(context, transaction, consumer);
    for (const hash of context.live.keyHashesOf(consumer))
      write(transaction, 'key', hash, undefined);
    write(transaction, 'consumer', consumer, undefined);
    return { status: 204, message: 'removed a consumer', details: { consumer, before } };
  });
};

export const addKey: Operation = (context, call) => {
  const { live, listed } = context;
  const [consumer, { hash: given, expiresAt }] = [
    call.names[0] as string,
    parse(keyBody, call.body),
  ];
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
      status: 201,
      value: { id, key },
      message: 'issued a key',
      details: { consumer, id, expiresAt: timeText(expiresAt) },
    };
  });
};

export const revokeKey: Operation = (context, call) => {
  const [consumer = '', id] = call.names;
  return change(context, call, (transaction) => {
    const hashes = context.live.keyHashesOf(consumer).filter((hash) => keyIdOf(hash) === id);
    if (hashes.length === 0)
      throw context.listed.listing(consumer) ? readOnly('consumer') : notFound('key');
    if (hashes.some((hash) => context.listed.holderOf(hash))) throw readOnly('key');
    for (const hash of hashes) write(transaction, 'key', hash, undefined);
    return { status: 204, message: 'revoked a key', details: { consumer, id } };
  });
};
