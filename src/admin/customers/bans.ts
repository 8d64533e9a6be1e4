import { hash, randomBytes } from 'node:crypto';
import { Bans } from '../../admission/bans.ts';
import { namePart } from '../../core/key.ts';
import { hasSlots, type Limit } from '../../core/limit.ts';
import { forEachPaced } from '../../core/pace.ts';
import type { Store } from '../../core/store.ts';
import { replicatedMapOf, saveToDisk } from '../../core/store-roles.ts';
import { partsOf, type Records, read } from '../../customers/records.ts';
import { networkOf, parseRange } from '../../http/address.ts';
import type { Identity } from '../../policy/directory.ts';
import { customerKindOf } from '../../policy/rule.ts';
import type { Call, Context } from '../api/call.ts';
import type { BanBody, PageQuery } from '../api/inputs.ts';
import type * as answers from '../api/record-answers.ts';
import { ApiError, badField, notFound } from '../api-error.ts';
import { requireRole } from '../guard.ts';
import { changeBans, knownCustomers, write } from './change.ts';
import { PageOfNames } from './paging.ts';
import { forEachOf } from './scan.ts';

const LIMIT_BAN_PREFIX = 'limit-';

const describe = (id: string, { until, ...ban }: Records['ban']): answers.Ban => ({
  id,
  ...ban,
  until: new Date(until).toISOString(),
});

/** A client usually controls a whole IPv6 prefix, so a ban on one address covers that. */
const ipv6PrefixOf = ({ policy }: Context): number =>
  (policy.rules[0] ?? policy.queues[0])?.keyOptions.ipv6Prefix ?? 64;

function networkToBan(context: Context, { range, isRange }: NonNullable<BanBody['ip']>): string {
  const [network, bits] = range;
  if (bits === 32 && network.kind() === 'ipv4') return `${network}`;
  return networkOf(network, isRange ? bits : ipv6PrefixOf(context));
}

function coversRange(context: Context, ip: string | undefined): boolean {
  if (ip === undefined) return false;
  const [network, bits] = parseRange(ip);
  return bits < (network.kind() === 'ipv4' ? 32 : ipv6PrefixOf(context));
}

function checkRole(context: Context, { role }: Call, ip: string | undefined): void {
  if (coversRange(context, ip)) requireRole(role, 'admin', 'A ban on a range');
}

export async function addBan(context: Context, call: Call<unknown, BanBody>): Promise<answers.Ban> {
  const { live, policy } = context;
  const { ip: address, consumer, tenant, for: ms, reason } = call.body;
  if ([address, consumer, tenant].filter(Boolean).length !== 1)
    throw badField('body', 'needs exactly one of ip, consumer and tenant');
  const ip = address && networkToBan(context, address);
  checkRole(context, call, ip);
  // The customer may have been added on another node just now.
  if (
    ip === undefined &&
    !policy.directory.consumer(consumer ?? '') &&
    !policy.directory.hasTenant(tenant ?? '')
  )
    await knownCustomers(context);
  const id = randomBytes(8).toString('hex');
  return changeBans(context, call, (transaction) => {
    // A ban on a misspelt name would stop nobody.
    if (consumer !== undefined && !policy.directory.consumer(consumer))
      throw badField('consumer', 'there is none of that name');
    if (tenant !== undefined && !policy.directory.hasTenant(tenant) && !policy.tokens?.tenantClaim)
      throw badField('tenant', 'there is none of that name');
    const ban = { ip, consumer, tenant, until: Math.ceil(live.map.now + ms), reason };
    write(transaction, 'ban', id, ban, ban.until);
    return { value: describe(id, ban), message: 'banned a caller', details: describe(id, ban) };
  });
}

/** Lifts the bans on a name that nobody has any more, so that its next owner does not inherit them. */
export async function liftBansOn(
  context: Context,
  kind: 'consumer' | 'tenant',
  name: string,
): Promise<void> {
  const { live, policy } = context;
  const ids = live.bans.idsOn(kind, name);
  if (ids.length === 0) return;
  const { directory, tokens } = policy;
  const isHeld = (): unknown =>
    kind === 'consumer'
      ? directory.consumer(name)
      : (tokens?.tenantClaim ?? directory.hasTenant(name));
  const isCurrent = await live.map.remote?.catchUp().then(
    () => live.isWhole,
    () => false,
  );
  if (!isCurrent || isHeld()) return;
  await Promise.all(ids.map((id) => live.banMap.put(id, '', live.map.now)));
  await live.banMap.copy?.save().catch(() => {});
}

interface LimitBan {
  readonly id: string;
  readonly limit: string;
  readonly key: string;
  readonly until: string;
}

function limitBanOn(store: Store, limit: Limit, key: string): LimitBan | undefined {
  const ban = Bans.of(store)?.inForce({ limit, key });
  if (ban === undefined) return undefined;
  const id = LIMIT_BAN_PREFIX + hash('sha256', JSON.stringify([limit.name, key])).slice(0, 16);
  return { id, limit: limit.name, key, until: new Date(ban.until).toISOString() };
}

/** Adds to a customer's description the bans on its names, whether operators or limits made them. */
export function withBans<Customer extends answers.Tenant>(
  { live, store, policy }: Context,
  customer: Customer,
  names: Pick<Identity, 'consumer' | 'tenant'>,
): Customer {
  const bans = (['consumer', 'tenant'] as const).flatMap((kind): answers.Ban[] => {
    const name = names[kind];
    if (name === undefined) return [];
    const made = live.bans.idsOn(kind, name).flatMap((stored) => {
      const [, id] = partsOf(stored);
      const ban = read(live.banMap, 'ban', id);
      return ban ? describe(id, ban) : [];
    });
    const imposed = policy.rules
      .filter(({ by }) => customerKindOf(by) === kind)
      .flatMap(({ limit }) => limitBanOn(store, limit, namePart(name)) ?? []);
    return [...made, ...imposed];
  });
  bans.sort((a, b) => Date.parse(b.until) - Date.parse(a.until));
  return bans.length > 0 ? { ...customer, bans } : customer;
}

/** The active bans that limits imposed by themselves. */
async function limitBans({ store, policy }: Context): Promise<Map<string, LimitBan>> {
  const bans = Bans.of(store) as Bans;
  const found = new Map<string, LimitBan>();
  await replicatedMapOf(store, 'bans')
    .remote?.catchUp()
    .catch(() => {});
  for (const { limit } of policy.rules) {
    await forEachPaced(bans.byLimit.get(limit.name)?.keys() ?? [], (key) => {
      const ban = limitBanOn(store, limit, key);
      if (ban) found.set(ban.id, ban);
    });
  }
  return found;
}

export async function listBans(
  context: Context,
  { query }: Call<PageQuery>,
): Promise<answers.Bans> {
  const map = context.live.banMap;
  const page = new PageOfNames(query);
  // While Redis is away, this node's copy serves.
  await map.remote?.catchUp().catch(() => {});
  if (!map.isLoaded)
    throw new ApiError('STORE_UNAVAILABLE', 'This node has not been able to read the bans yet.');
  await forEachOf(map, 'ban', (id, text) =>
    page.offer(id, () => Object.values(JSON.parse(text)).join('\n')),
  );
  const imposed = await limitBans(context);
  await forEachPaced(imposed.values(), ({ id, limit, key }) =>
    page.offer(id, () => `${limit}\n${key}`),
  );
  const { names, ...place } = page.finish();
  const bans = names.flatMap((id) => {
    const ban = read(map, 'ban', id);
    if (ban === undefined) return imposed.get(id) ?? [];
    return { ...describe(id, ban), isRange: coversRange(context, ban.ip) || undefined };
  });
  return { bans, ...place };
}

export async function deleteBan(context: Context, call: Call): Promise<undefined> {
  const { store, policy, live } = context;
  const id = call.names[0] as string;
  const limitBan = id.startsWith(LIMIT_BAN_PREFIX) ? (await limitBans(context)).get(id) : undefined;
  await changeBans(context, call, (transaction) => {
    const ban = read(transaction, 'ban', id);
    checkRole(context, call, ban?.ip);
    if (ban) write(transaction, 'ban', id, undefined, live.map.now);
    else if (limitBan === undefined) throw notFound('ban');
    return {
      value: undefined,
      message: 'lifted a ban',
      details: ban ? describe(id, ban) : (limitBan as LimitBan),
    };
  });
  const limit = policy.rules.find((rule) => rule.limit.name === limitBan?.limit)?.limit;
  // Do this on a retry too, as the first attempt may have stopped before lifting the ban.
  if (limitBan && limit) {
    // Reset the key's usage too, or its next request would be refused and banned again.
    await Promise.all([
      Bans.of(store)?.lift({ limit, key: limitBan.key }),
      hasSlots(limit) || store.reset([{ limit, key: limitBan.key }]),
    ]);
    await saveToDisk(store);
  }
}
