import { hash, randomBytes } from 'node:crypto';
import { Bans } from '../../admission/bans.ts';
import { parseBanTime } from '../../algorithms/ban-options.ts';
import { section, text } from '../../config/fields.ts';
import { hasSlots } from '../../core/limit.ts';
import { forEachPaced } from '../../core/pace.ts';
import { replicatedMapOf, saveToDisk } from '../../core/store-roles.ts';
import { type Records, read } from '../../customers/records.ts';
import { networkOf, parseRange } from '../../http/address.ts';
import { badField } from '../api-error.ts';
import type { Context, Operation } from './call.ts';
import { changeBans, notFound, timeText, write } from './change.ts';
import { name, parse } from './input.ts';
import { forEachOf, PageOfNames, pageQuery, refresh } from './paging.ts';

const LIMIT_BAN_PREFIX = 'limit-';

const body = section({
  ip: text((written) => ({
    range: parseRange(written),
    isSingleAddress: !written.includes('/'),
  })).optional(),
  consumer: name.optional(),
  tenant: name.optional(),
  for: text(parseBanTime),
  reason: text(String)
    .refine((reason) => reason.length <= 500, 'may have up to 500 characters')
    .optional(),
});

const describe = (id: string, { until, ...ban }: Records['ban']): object => ({
  id,
  ...ban,
  until: timeText(until),
});

export const addBan: Operation = (context, call) => {
  const { live, policy } = context;
  const { ip: address, consumer, tenant, for: ms, reason } = parse(body, call.body);
  if ([address, consumer, tenant].filter(Boolean).length !== 1)
    throw badField('body', 'needs exactly one of ip, consumer and tenant');
  let ip: string | undefined;
  if (address) {
    const [network, bits] = address.range;
    // A client usually controls a whole IPv6 prefix, so a ban on one address covers that.
    const ipv6Prefix = (policy.rules[0] ?? policy.queues[0])?.keyOptions.ipv6Prefix ?? 64;
    ip =
      bits === 32 && network.kind() === 'ipv4'
        ? `${network}`
        : networkOf(network, address.isSingleAddress ? ipv6Prefix : bits);
  }
  const id = randomBytes(8).toString('hex');
  return changeBans(context, call, (transaction) => {
    // A ban on a misspelt name would stop nobody.
    if (consumer !== undefined && !policy.directory.consumer(consumer))
      throw badField('consumer', 'there is none of that name');
    if (tenant !== undefined && !policy.directory.hasTenant(tenant) && !policy.tokens?.tenantClaim)
      throw badField('tenant', 'there is none of that name');
    const ban = { ip, consumer, tenant, until: Math.ceil(live.map.now + ms), reason };
    write(transaction, 'ban', id, ban, ban.until);
    return {
      status: 201,
      value: describe(id, ban),
      message: 'banned a caller',
      details: describe(id, ban),
    };
  });
};

interface LimitBan {
  readonly id: string;
  readonly limit: string;
  readonly key: string;
  readonly until: string | null;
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
      const ban = bans.inForce({ limit, key });
      if (ban === undefined) return;
      const id = LIMIT_BAN_PREFIX + hash('sha256', JSON.stringify([limit.name, key])).slice(0, 16);
      found.set(id, { id, limit: limit.name, key, until: timeText(ban.until) });
    });
  }
  return found;
}

export const listBans: Operation = async (context, { query }) => {
  const map = context.live.banMap;
  const page = new PageOfNames(parse(pageQuery, query));
  await refresh(map);
  await forEachOf(map, 'ban', (id, text) =>
    page.offer(id, () => Object.values(JSON.parse(text)).join('\n')),
  );
  const imposed = await limitBans(context);
  await forEachPaced(imposed.values(), ({ id, limit, key }) =>
    page.offer(id, () => `${limit}\n${key}`),
  );
  const { names, next } = page.finish();
  const bans = names.flatMap((id) => {
    const ban = read(map, 'ban', id);
    return ban ? describe(id, ban) : (imposed.get(id) ?? []);
  });
  return { status: 200, value: { bans, next } };
};

export const deleteBan: Operation = async (context, call) => {
  const { store, policy, live } = context;
  const id = call.names[0] as string;
  const limitBan = id.startsWith(LIMIT_BAN_PREFIX) ? (await limitBans(context)).get(id) : undefined;
  const answer = await changeBans(context, call, (transaction) => {
    const ban = read(transaction, 'ban', id);
    if (ban) write(transaction, 'ban', id, undefined, live.map.now);
    else if (limitBan === undefined) throw notFound('ban');
    return {
      status: 204,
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
  return answer;
};
