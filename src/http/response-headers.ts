import type { Fields, HeaderList } from './fields.ts';
import { HOP_BY_HOP } from './headers.ts';
import { isQuotaHeader, leastRemaining } from './quota-headers.ts';

/** The upstream's headers with one set of quota headers: its own if they are tighter than ours. */
export function responseHeaders(fields: Fields, ourQuota: HeaderList): HeaderList {
  const { rawHeaders, names } = fields;
  const named = namedIn(fields);
  const headers: HeaderList = [];
  const theirQuota: HeaderList = [];
  for (let i = 0; i < names.length; i++) {
    const name = names[i] as string;
    if (HOP_BY_HOP.has(name) || named?.has(name)) continue;
    (isQuotaHeader(name) ? theirQuota : headers).push(name, rawHeaders[2 * i + 1] as string);
  }
  const keepTheirs =
    theirQuota.length > 0 &&
    (ourQuota.length === 0 || leastRemaining(theirQuota) < leastRemaining(ourQuota));
  for (const text of keepTheirs ? theirQuota : ourQuota) headers.push(text);
  // Those of a budget in money are no rivals to the upstream's.
  for (let i = 0; keepTheirs && i < ourQuota.length; i += 2)
    if (!isQuotaHeader(ourQuota[i] as string))
      headers.push(ourQuota[i] as string, ourQuota[i + 1] as string);
  return headers;
}

/** The further headers that a Connection header declares to be for this hop alone. */
export function namedIn({ connection }: Fields): Set<string> | undefined {
  const isPlain =
    connection.length === 0 || (connection.length === 1 && connection[0] === 'keep-alive');
  return isPlain ? undefined : new Set(connection);
}
