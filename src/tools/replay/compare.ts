import type { Client, Clients } from './clients.ts';

type Hits = { readonly refused: number; readonly delayed: number };

export interface ClientChange {
  readonly key: string;
  readonly requests: number;
  readonly first: Hits;
  readonly other: Hits;
}

export interface Side {
  readonly clients: number;
  readonly most: ClientChange[];
}

/** Who fares better under the other policy, and who worse. Refusals weigh before delays. */
export interface Comparison {
  readonly gain: Side;
  readonly lose: Side;
}

export function compare(firstClients: Clients, otherClients: Clients, top: number): Comparison {
  const [first, other] = [byKey(firstClients), byKey(otherClients)];
  const changes = [...new Map([...first, ...other]).values()].map(
    ({ key, requests }): ClientChange => ({
      key,
      requests,
      first: hitsOf(first, key),
      other: hitsOf(other, key),
    }),
  );
  const fewer = ({ first, other }: ClientChange, kind: keyof Hits): number =>
    first[kind] - other[kind];
  const side = (sign: number): Side => {
    const all = changes
      .filter((change) => sign * (fewer(change, 'refused') || fewer(change, 'delayed')) > 0)
      .sort(
        (a, b) =>
          sign *
          (fewer(b, 'refused') - fewer(a, 'refused') || fewer(b, 'delayed') - fewer(a, 'delayed')),
      );
    return { clients: all.length, most: all.slice(0, top) };
  };
  return { gain: side(1), lose: side(-1) };
}

const byKey = (clients: Clients): Map<string, Client> =>
  new Map(clients.list().map((client) => [client.key, client]));

function hitsOf(hit: Map<string, Client>, key: string): Hits {
  const { refused = 0, delayed = 0 } = hit.get(key) ?? {};
  return { refused, delayed };
}
