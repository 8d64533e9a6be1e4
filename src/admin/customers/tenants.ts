import { anchorsOf } from '../../customers/billing/periods.ts';
import { announcePlan, readSettled } from '../../customers/billing/plan-changes.ts';
import { type Customer, type Readable, read } from '../../customers/records.ts';
import type { Call, Context } from '../api/call.ts';
import { nameIn, parse } from '../api/fields.ts';
import { type PageQuery, TenantBody } from '../api/inputs.ts';
import type { Tenant, Tenants } from '../api/record-answers.ts';
import { ApiError, alreadyExists, notFound, readOnly } from '../api-error.ts';
import { liftBansOn, withBans } from './bans.ts';
import { keepAnchors, withBillingDay } from './billing-day.ts';
import { change, knownCustomers, write } from './change.ts';
import { closeCredits, creditsToClose } from './credits.ts';
import { PageOfNames } from './paging.ts';
import { checkPlan } from './plan-checks.ts';
import { forEachOf } from './scan.ts';
import { checkTerms, describeTerms, detailsOf, patched } from './terms.ts';

function describe(context: Context, source: Readable, name: string): Tenant | undefined {
  const record = tenantIn(context, source, name);
  const isListed = context.listed.hasTenant(name);
  return (
    record && {
      name,
      ...describeTerms(context, record, record),
      source: isListed ? 'policy' : 'api',
    }
  );
}

/** A tenant of the policy file or of the API. */
export function tenantIn(
  { listed }: Context,
  source: Readable,
  name: string,
): Customer | undefined {
  return listed.hasTenant(name) ? { plan: listed.planOf(name) } : read(source, 'tenant', name);
}

export async function listTenants(context: Context, { query }: Call<PageQuery>): Promise<Tenants> {
  const map = await knownCustomers(context);
  const page = new PageOfNames(query);
  const listed = new Set(context.listed.consumers().flatMap(({ tenant }) => tenant ?? []));
  for (const name of listed) page.offer(name);
  await forEachOf(map, 'tenant', (name) => listed.has(name) || page.offer(name));
  const { names, ...place } = page.finish();
  const tenants = names.flatMap((name) => describe(context, map, name) ?? []);
  return {
    tenants: tenants.map((each) => withBans(context, each, { tenant: each.name })),
    ...place,
  };
}

export async function getTenant(context: Context, { names }: Call): Promise<Tenant> {
  const tenant = describe(context, await knownCustomers(context), names[0] as string);
  if (tenant === undefined) throw notFound('tenant');
  return withBans(context, tenant, { tenant: tenant.name });
}

export const putTenant = (context: Context, call: Call<unknown, TenantBody>): Promise<Tenant> =>
  saveTenant(context, call, () => call.body);

export const patchTenant = (context: Context, call: Call): Promise<Tenant> =>
  saveTenant(context, call, (before) => {
    if (before === undefined) throw notFound('tenant');
    return parse(TenantBody, patched(before, call.sent, context.live.map.now));
  });

async function saveTenant(
  context: Context,
  call: Call,
  bodyAfter: (before: Customer | undefined) => TenantBody,
): Promise<Tenant> {
  const { policy, listed, live } = context;
  const tenant = nameIn(call.names);
  if (listed.hasTenant(tenant)) throw (call.onlyIfNew ? alreadyExists : readOnly)('tenant');
  const mayMove =
    'billingAnchor' in call.sent ||
    (call.operation.startsWith('PUT') && anchorsOf(read(live.map, 'tenant', tenant)) !== undefined);
  return withBillingDay(context, ['tenant', tenant], mayMove, (moveAnchor) =>
    change(context, call, (transaction) => {
      const at = live.map.now;
      const before = readSettled(transaction, policy.webhooks, ['tenant', tenant], at);
      if (before && call.onlyIfNew) throw alreadyExists('tenant');
      const body = bodyAfter(before);
      checkPlan(policy, body.plan);
      checkTerms(context, 'tenant', body, body.plan);
      write(transaction, 'tenant', tenant, { ...body, ...moveAnchor(before, body.billingAnchor) });
      if (before)
        announcePlan(
          transaction,
          policy.webhooks,
          { tenant, metadata: body.metadata },
          { from: before.plan, to: body.plan, at },
        );
      return {
        value: describe(context, transaction, tenant) as Tenant,
        message: before ? 'changed a tenant' : 'added a tenant',
        details: { tenant, ...detailsOf(body, before) },
      };
    }),
  );
}

export async function deleteTenant(context: Context, call: Call): Promise<undefined> {
  const tenant = call.names[0] as string;
  const credits = await creditsToClose(context, ['tenant', tenant]);
  await change(context, call, (transaction) => {
    const before = read(transaction, 'tenant', tenant);
    if (context.listed.hasTenant(tenant)) throw readOnly('tenant');
    if (before === undefined) throw notFound('tenant');
    const count = context.live.consumersIn(tenant);
    if (count > 0)
      throw new ApiError(
        'IN_USE',
        `That tenant still has consumers (${count}). Move or remove them first.`,
      );
    write(transaction, 'tenant', tenant, undefined);
    closeCredits(context, transaction, call, credits);
    keepAnchors(transaction, ['tenant', tenant], before);
    return {
      value: undefined,
      message: 'removed a tenant',
      details: { tenant, before: { ...before, metadata: undefined } },
    };
  }).finally(() => liftBansOn(context, 'tenant', tenant));
}
