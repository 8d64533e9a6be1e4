import type { Balances, KeyQuery, Status, Top } from './api-types.ts';
import { change, isUnsettled } from './changes.ts';
import { ApiError, download, type Query, request, withQuery } from './http.ts';
import type {
  Consumer,
  CustomerKind,
  IssuedKey,
  Lists,
  Nodes,
  Page,
  Refusals,
  Tenant,
  UsageRow,
} from './record-types.ts';

const get = <Answer>(path: string, query: Query = {}): Promise<Answer> =>
  request('GET', withQuery(path, query));

const pathOf = (kind: CustomerKind, name: string): string => `${kind}s/${encodeURIComponent(name)}`;

const changeBalance = (action: string, query: KeyQuery, tokens?: number): Promise<Balances> =>
  change('POST', `keys/${action}`, { ...query, tokens }, `${query.limit}\n${query.key}`);

/** A PUT would replace a customer who has that name already. */
async function addCustomer(kind: CustomerKind, name: string, settings: object): Promise<void> {
  const path = pathOf(kind, name);
  const isMissing = (error: ApiError): false | Promise<never> =>
    error.status === 404 ? false : Promise.reject(error);
  if (!isUnsettled(path) && (await get(path).catch(isMissing))) {
    throw new ApiError(`There is already a ${kind} of that name.`);
  }
  await change('PUT', path, settings);
}

/** A PUT replaces the whole record, so the rest of it is read afresh and sent back. */
async function changePlan(
  kind: CustomerKind,
  name: string,
  plan: string | undefined,
): Promise<void> {
  const path = pathOf(kind, name);
  const { limits, until, tenant } = await get<Partial<Tenant & Consumer>>(path);
  await change('PUT', path, {
    plan,
    limits,
    until: until ?? undefined,
    tenant: tenant ?? undefined,
  });
}

export const api = {
  status: (): Promise<Status> => get('status'),
  top: (count: number, limit: string | undefined): Promise<Top> =>
    get('top', { count: `${count}`, limit, distinct: 'true' }),
  lookUp: (query: KeyQuery): Promise<Balances> => request('POST', 'keys/lookup', query),
  reset: (query: KeyQuery): Promise<Balances> => changeBalance('reset', query),
  topUp: (query: KeyQuery, tokens: number): Promise<Balances> =>
    changeBalance('top-up', query, tokens),

  list: <List extends keyof Lists>(list: List, query: Query): Promise<Page<List>> =>
    get(list, query),
  consumer: (name: string): Promise<Consumer> => get(pathOf('consumer', name)),
  addCustomer,
  changePlan,
  removeCustomer: (kind: CustomerKind, name: string): Promise<void> =>
    change('DELETE', pathOf(kind, name)),
  issueKey: (consumer: string): Promise<IssuedKey> =>
    change('POST', `${pathOf('consumer', consumer)}/keys`, {}),
  revokeKey: (consumer: string, id: string): Promise<void> =>
    change('DELETE', `${pathOf('consumer', consumer)}/keys/${id}`),
  ban: (ban: object): Promise<void> => change('POST', 'bans', ban),
  liftBan: (id: string): Promise<void> => change('DELETE', `bans/${id}`),

  usage: (query: Query): Promise<{ usage: UsageRow[] }> => get('usage', query),
  usageCsv: (query: Query): Promise<Blob> =>
    download('GET', withQuery('usage', { ...query, format: 'csv' })),
  refusals: (query: Query): Promise<Refusals> => get('refusals', query),
  nodes: (): Promise<Nodes> => get('nodes'),
};
