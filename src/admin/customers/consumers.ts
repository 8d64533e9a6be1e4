import { planNeedsTenant } from '../../config/rules.ts';
import type { Transaction } from '../../core/replicated-map.ts';
import { keyIdOf } from '../../customers/api-keys.ts';
import { anchorsOf } from '../../customers/billing/periods.ts';
import { announcePlan, readSettled } from '../../customers/billing/plan-changes.ts';
import { asOf, type Readable, type Records, read } from '../../customers/records.ts';
import type { Call, Context } from '../api/call.ts';
import { nameIn, parse } from '../api/fields.ts';
import { ConsumerBody, type ConsumersQuery } from '../api/inputs.ts';
import type { ApiKey, Consumer, Consumers } from '../api/record-answers.ts';
import { alreadyExists, badField, notFound, readOnly } from '../api-error.ts';
import { liftBansOn, withBans } from './bans.ts';
import { keepAnchors, withBillingDay } from './billing-day.ts';
import { change, knownCustomers, timeText, write } from './change.ts';
import { closeCredits, creditsToClose } from './credits.ts';
import { PageOfNames } from './paging.ts';
import { checkPlan } from './plan-checks.ts';
import { forEachOf } from './scan.ts';
import { tenantIn } from './tenants.ts';
import { checkTerms, describeTerms, detailsOf, patched } from './terms.ts';

type Stored = Records['consumer'];

export function describeKey(source: Readable, hash: string): ApiKey {
  const { createdAt, expiresAt, paused = false } = read(source, 'key', hash) ?? {};
  return {
    id: keyIdOf(hash),
    createdAt: timeText(createdAt),
    expiresAt: timeText(expiresAt),
    paused,
  };
}

/** Whose plan and billing day a consumer has. */
function payerOf(
  context: Context,
  source: Readable,
  record: Stored,
): Records['tenant'] | undefined {
  return record.tenant === undefined ? record : tenantIn(context, source, record.tenant);
}

function describe(context: Context, source: Readable, name: string): Consumer | undefined {
  const { listed, live } = context;
  const listing = listed.listing(name);
  const record = listing
    ? { ...listing, plan: listed.consumer(name)?.plan }
    : read(source, 'consumer', name);
  if (record === undefined) return undefined;
  const payer = payerOf(context, source, record);
  return {
    name,
    tenant: record.tenant ?? null,
    ...describeTerms(context, record, payer),
    tenantLimits: record.tenant === undefined ? undefined : asOf(payer, live.map.now)?.limits,
    keys: [...(listing?.keys ?? []), ...live.keyHashesOf(name)].map((hash) =>
      describeKey(source, hash),
    ),
    source: listing ? 'policy' : 'api',
  };
}

const withItsBans = (context: Context, consumer: Consumer): Consumer =>
  withBans(context, consumer, { consumer: consumer.name, tenant: consumer.tenant ?? undefined });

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
    if (listed.listing(name)) return;
    const tenant = (): string => JSON.parse(text).tenant ?? '';
    if (wanted === undefined || tenant() === wanted) page.offer(name, tenant);
  });
  const { names, ...place } = page.finish();
  const consumers = names.flatMap((name) => describe(context, map, name) ?? []);
  return { consumers: consumers.map((each) => withItsBans(context, each)), ...place };
}

export async function getConsumer(context: Context, { names }: Call): Promise<Consumer> {
  await context.live.indexKeys();
  const consumer = describe(context, await knownCustomers(context), names[0] as string);
  if (consumer === undefined) throw notFound('consumer');
  return withItsBans(context, consumer);
}

export const putConsumer = (
  context: Context,
  call: Call<unknown, ConsumerBody>,
): Promise<Consumer> => saveConsumer(context, call, () => call.body);

export const patchConsumer = (context: Context, call: Call): Promise<Consumer> =>
  saveConsumer(context, call, (before) => {
    if (before === undefined) throw notFound('consumer');
    return parse(ConsumerBody, patched(before, call.sent, context.live.map.now));
  });

async function saveConsumer(
  context: Context,
  call: Call,
  bodyAfter: (before: Stored | undefined) => ConsumerBody,
): Promise<Consumer> {
  const { policy, listed, live } = context;
  const consumer = nameIn(call.names);
  if (listed.listing(consumer)) throw (call.onlyIfNew ? alreadyExists : readOnly)('consumer');
  // A removal that was cut short may have left bans on this name.
  await liftBansOn(context, 'consumer', consumer);
  const known = read(live.map, 'consumer', consumer);
  const mayMove =
    'billingAnchor' in call.sent ||
    (known !== undefined &&
      (call.operation.startsWith('PUT') || 'tenant' in call.sent) &&
      (anchorsOf(known) !== undefined || known.tenant !== call.sent.tenant));
  return withBillingDay(context, ['consumer', consumer], mayMove, (moveAnchor) =>
    change(context, call, (transaction) => {
      const at = live.map.now;
      const planOf = (record: Stored): string | undefined =>
        asOf(payerOf(context, transaction, record), at)?.plan;
      const before = readSettled(transaction, policy.webhooks, ['consumer', consumer], at);
      if (before && call.onlyIfNew) throw alreadyExists('consumer');
      const [body, from] = [bodyAfter(before), before && planOf(before)];
      checkPlan(policy, body.plan);
      const record =
        body.tenant === undefined
          ? { ...body, ...moveAnchor(before, body.billingAnchor) }
          : recordInTenant(context, transaction, body.tenant, body);
      checkTerms(context, 'consumer', body, planOf(record));
      for (const plan of body.tenant === undefined ? [body.plan, body.next?.plan] : [])
        checkNeedsNoTenant(context, plan ?? undefined);
      // An import may have left keys of an earlier consumer of this name.
      for (const hash of before ? [] : live.keyHashesOf(consumer))
        write(transaction, 'key', hash, undefined);
      write(transaction, 'consumer', consumer, record);
      // A tenant that takes its consumer's plan has an event of its own.
      if (before && (body.tenant === undefined || body.tenant !== before.tenant))
        announcePlan(
          transaction,
          policy.webhooks,
          { consumer, metadata: body.metadata },
          { from, to: planOf(record), at },
        );
      return {
        value: describe(context, transaction, consumer) as Consumer,
        message: before ? 'changed a consumer' : 'added a consumer',
        details: { consumer, ...detailsOf(body, before) },
      };
    }),
  );
}

function checkNeedsNoTenant({ policy }: Context, plan: string | undefined): void {
  const rule = [...policy.rules, ...policy.queues].find((each) => planNeedsTenant(each, plan));
  if (rule === undefined) return;
  throw badField(
    'tenant',
    `is required, as this plan changes the limit ${rule.limit.name}, which is by tenant`,
  );
}

/** The record of a consumer in a tenant. A tenant has one plan, and one that is new or has none takes that of its consumer. */
function recordInTenant(
  { listed, policy, live }: Context,
  transaction: Transaction,
  tenant: string,
  { plan, ...record }: ConsumerBody,
): Stored {
  for (const field of ['billingAnchor', 'next'] as const)
    if (record[field] !== undefined) throw badField(field, 'belongs to its tenant: set it there');
  const [isListed, at] = [listed.hasTenant(tenant), live.map.now];
  const before = isListed
    ? undefined
    : readSettled(transaction, policy.webhooks, ['tenant', tenant], at);
  const shared = isListed ? listed.planOf(tenant) : before?.plan;
  if (plan !== undefined && plan !== shared && (shared !== undefined || isListed))
    throw badField('plan', "differs from its tenant's: leave it out, or change the tenant's plan");
  if (isListed) return record;
  // Written even if it is the same, so that its removal on another node conflicts and retries.
  write(transaction, 'tenant', tenant, { ...before, plan: plan ?? shared });
  if (before)
    announcePlan(
      transaction,
      policy.webhooks,
      { tenant, metadata: before.metadata },
      { from: shared, to: plan ?? shared, at },
    );
  return record;
}

export function editable(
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
  const credits = await creditsToClose(context, ['consumer', consumer]);
  await change(context, call, (transaction) => {
    const before = editable(context, transaction, consumer);
    for (const hash of context.live.keyHashesOf(consumer))
      write(transaction, 'key', hash, undefined);
    write(transaction, 'consumer', consumer, undefined);
    closeCredits(context, transaction, call, credits);
    keepAnchors(transaction, ['consumer', consumer], before);
    return {
      value: undefined,
      message: 'removed a consumer',
      details: { consumer, before: { ...before, metadata: undefined } },
    };
  }).finally(() => liftBansOn(context, 'consumer', consumer));
}
