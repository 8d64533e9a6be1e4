import type { Balances, KeyQuery, Status, Top } from './api-types.ts';
import { change } from './changes.ts';
import { ApiError, download, type Query, request, withQuery } from './http.ts';
import type {
  Audit,
  Credits,
  Customer,
  CustomerName,
  Deliveries,
  IssuedKey,
  Lists,
  Nodes,
  Page,
  Refusals,
  Retried,
  Tenant,
  UsageRow,
} from './record-types.ts';

const get = <Answer>(path: string, query: Query = {}): Promise<Answer> =>
  request('GET', withQuery(path, query));

const pathOf = ({ kind, name }: CustomerName): string => `${kind}s/${encodeURIComponent(name)}`;

const changeBalance = (
  action: string,
  query: KeyQuery,
  tokens?: number | string,
): Promise<Balances> =>
  change(
    'POST',
    `keys/${action}`,
    { ...query, tokens },
    { subject: `${query.limit}\n${query.key}` },
  );

/** This is the only PUT, since one on an existing customer would replace its whole record. */
async function addCustomer(customer: CustomerName, settings: object): Promise<void> {
  // A browser would take these for steps in the path, so the node could not say what is wrong.
  if (/^\.\.?$/.test(customer.name)) throw new ApiError('name: cannot be only dots');
  await change('PUT', pathOf(customer), settings, { headers: { 'if-none-match': '*' } });
}

/** Reads the whole ledger, because its pages start with the oldest grant. */
async function credits(customer: CustomerName, after?: string): Promise<Credits> {
  const page = await get<Credits>(`${pathOf(customer)}/credits`, { after, limit: '1000' });
  if (page.next === null) return page;
  const rest = await credits(customer, page.next);
  return { ...rest, ledger: [...page.ledger, ...rest.ledger] };
}

export const api = {
  status: (): Promise<Status> => get('status'),
  top: (count: number, limit: string | undefined): Promise<Top> =>
    get('top', { count: `${count}`, limit, distinct: 'true' }),
  lookUp: (query: KeyQuery): Promise<Balances> => request('POST', 'keys/lookup', query),
  reset: (query: KeyQuery): Promise<Balances> => changeBalance('reset', query),
  topUp: (query: KeyQuery, tokens: number | string): Promise<Balances> =>
    changeBalance('top-up', query, tokens),

  list: <List extends keyof Lists>(list: List, query: Query): Promise<Page<List>> =>
    get(list, { ...query, order: 'alphabet' }),
  customer: async (customer: CustomerName): Promise<Customer> => ({
    ...(await get<Tenant>(pathOf(customer))),
    kind: customer.kind,
  }),
  addCustomer,
  patchCustomer: (customer: CustomerName, patch: object): Promise<void> =>
    change('PATCH', pathOf(customer), patch),
  removeCustomer: (customer: CustomerName): Promise<void> => change('DELETE', pathOf(customer)),
  balances: (customer: CustomerName): Promise<Balances> => get(`${pathOf(customer)}/balances`),
  credits,
  grant: (customer: CustomerName, grant: object, key: string): Promise<void> =>
    change('POST', `${pathOf(customer)}/credits`, grant, { key }),
  changes: ({ kind, name }: CustomerName): Promise<Audit> =>
    get('audit', { [kind]: name, order: 'newest' }),

  issueKey: (consumer: CustomerName, expiresAt: string | undefined): Promise<IssuedKey> =>
    change('POST', `${pathOf(consumer)}/keys`, { expiresAt }),
  pauseKey: (consumer: CustomerName, id: string, paused: boolean): Promise<void> =>
    change('PATCH', `${pathOf(consumer)}/keys/${id}`, { paused }),
  revokeKey: (consumer: CustomerName, id: string): Promise<void> =>
    change('DELETE', `${pathOf(consumer)}/keys/${id}`),
  ban: (ban: object): Promise<void> => change('POST', 'bans', ban),
  liftBan: (id: string): Promise<void> => change('DELETE', `bans/${id}`),

  usage: (query: Query): Promise<{ usage: UsageRow[] }> => get('usage', query),
  usageCsv: (query: Query): Promise<Blob> =>
    download('GET', withQuery('usage', { ...query, format: 'csv' })),
  deliveries: (count: number): Promise<Deliveries> => get('deliveries', { limit: `${count}` }),
  retryDeliveries: (): Promise<Retried> => change('POST', 'deliveries/retry'),
  refusals: (search: Query): Promise<Refusals> => request('POST', 'refusals/search', search),
  nodes: (): Promise<Nodes> => get('nodes'),
};
