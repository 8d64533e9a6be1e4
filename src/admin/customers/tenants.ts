import { section } from '../../config/fields.ts';
import { type Readable, read } from '../../customers/records.ts';
import { ApiError, badField } from '../api-error.ts';
import type { Context, Operation } from './call.ts';
import { change, notFound, readOnly, timeText, write } from './change.ts';
import { checkLimits, checkPlan, name, nameIn, ownLimits, parse, time } from './input.ts';
import { forEachOf, PageOfNames, pageQuery, refresh } from './paging.ts';

const body = section({
  plan: name.transform((plan) => plan.toLowerCase()).optional(),
  limits: ownLimits.optional(),
  until: time.optional(),
});

function describe({ listed }: Context, source: Readable, name: string): object | undefined {
  const isListed = listed.hasTenant(name);
  const record = isListed ? { plan: listed.planOf(name) } : read(source, 'tenant', name);
  if (record === undefined) return undefined;
  const { plan = null, limits = {}, until } = record;
  return { name, plan, limits, until: timeText(until), source: isListed ? 'policy' : 'api' };
}

export const listTenants: Operation = async (context, { query }) => {
  const { live, listed } = context;
  const page = new PageOfNames(parse(pageQuery, query));
  await refresh(live.map);
  for (const { tenant } of listed.consumers()) if (tenant !== undefined) page.offer(tenant);
  await forEachOf(live.map, 'tenant', (name) => page.offer(name));
  const { names, next } = page.finish();
  return {
    status: 200,
    value: { tenants: names.flatMap((name) => describe(context, live.map, name) ?? []), next },
  };
};

export const getTenant: Operation = async (context, { names }) => {
  await refresh(context.live.map);
  const value = describe(context, context.live.map, names[0] as string);
  if (value === undefined) throw notFound('tenant');
  return { status: 200, value };
};

export const putTenant: Operation = (context, call) => {
  const { policy, listed } = context;
  const [tenant, { plan, limits: given, until }] = [nameIn(call.names), parse(body, call.body)];
  const limits = Object.keys(given ?? {}).length > 0 ? given : undefined;
  if (listed.hasTenant(tenant)) throw readOnly('tenant');
  checkPlan(policy, plan);
  checkLimits(policy, plan, limits, ['tenant', 'consumer']);
  if (until !== undefined && limits === undefined)
    throw badField('until', 'is when limits lapse, so it needs those');
  return change(context, call, (transaction) => {
    const before = read(transaction, 'tenant', tenant);
    write(transaction, 'tenant', tenant, { plan, limits, until });
    const details = { tenant, plan, limits, until: timeText(until), before };
    return {
      status: 200,
      value: describe(context, transaction, tenant),
      message: before ? 'changed a tenant' : 'added a tenant',
      details,
    };
  });
};

export const deleteTenant: Operation = (context, call) => {
  const tenant = call.names[0] as string;
  return change(context, call, (transaction) => {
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
    return { status: 204, message: 'removed a tenant', details: { tenant, before } };
  });
};
