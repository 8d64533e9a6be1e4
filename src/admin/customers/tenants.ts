import { type Readable, read } from '../../customers/records.ts';
import type { Call, Context } from '../api/call.ts';
import { nameIn } from '../api/fields.ts';
import type { PageQuery, TenantBody } from '../api/inputs.ts';
import type { Tenant, Tenants } from '../api/record-answers.ts';
import { ApiError, badField } from '../api-error.ts';
import { liftBansOn } from './bans.ts';
import { change, knownCustomers, notFound, readOnly, timeText, write } from './change.ts';
import { forEachOf, PageOfNames } from './paging.ts';
import { checkLimits, checkPlan } from './plan-checks.ts';

function describe({ listed }: Context, source: Readable, name: string): Tenant | undefined {
  const isListed = listed.hasTenant(name);
  const record = isListed ? { plan: listed.planOf(name) } : read(source, 'tenant', name);
  if (record === undefined) return undefined;
  const { plan = null, limits = {}, until } = record;
  return { name, plan, limits, until: timeText(until), source: isListed ? 'policy' : 'api' };
}

export async function listTenants(context: Context, { query }: Call<PageQuery>): Promise<Tenants> {
  const map = await knownCustomers(context);
  const page = new PageOfNames(query);
  for (const { tenant } of context.listed.consumers()) if (tenant !== undefined) page.offer(tenant);
  await forEachOf(map, 'tenant', (name) => page.offer(name));
  const { names, next } = page.finish();
  return { tenants: names.flatMap((name) => describe(context, map, name) ?? []), next };
}

export async function getTenant(context: Context, { names }: Call): Promise<Tenant> {
  const tenant = describe(context, await knownCustomers(context), names[0] as string);
  if (tenant === undefined) throw notFound('tenant');
  return tenant;
}

export async function putTenant(
  context: Context,
  call: Call<unknown, TenantBody>,
): Promise<Tenant> {
  const { policy, listed } = context;
  const [tenant, { plan, limits, until }] = [nameIn(call.names), call.body];
  if (listed.hasTenant(tenant)) throw readOnly('tenant');
  checkPlan(policy, plan);
  checkLimits(policy, plan, limits, ['tenant', 'consumer']);
  if (until !== undefined && limits === undefined)
    throw badField('until', 'is when limits lapse, so it needs those');
  return change(context, call, (transaction) => {
    const before = read(transaction, 'tenant', tenant);
    write(transaction, 'tenant', tenant, { plan, limits, until });
    return {
      value: describe(context, transaction, tenant) as Tenant,
      message: before ? 'changed a tenant' : 'added a tenant',
      details: { tenant, plan, limits, until: timeText(until), before },
    };
  });
}

export async function deleteTenant(context: Context, call: Call): Promise<undefined> {
  const tenant = call.names[0] as string;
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
    return { value: undefined, message: 'removed a tenant', details: { tenant, before } };
  }).finally(() => liftBansOn(context, 'tenant', tenant));
}
