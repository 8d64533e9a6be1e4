// Reads the client and the proxies that a line names.

import { escapeKeyPart } from '../../../core/key.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { copyOf } from '../../../core/text.ts';
import {
  type Address,
  isTrusted,
  NOWHERE,
  parseAddress,
  type Trust,
} from '../../../http/address.ts';
import type { Entry, LoggedClient } from './entry.ts';
import { ipv4NumberOf } from './ipv4.ts';

const MAX_REMEMBERED = 50_000;

// Fewer lines, or more proxies, prove nothing.
const [LEAST_FORWARDED, MOST_PROXIES] = [10, 8];

const remembered = new Map<string, Address>();

/** A client's name that is no address, such as a host's or a user's, stands in for one. */
export function clientNamed(text: string): LoggedClient {
  return (
    ipv4NumberOf(text) ??
    ipv4NumberOf(text.replace(/:\d+$/, '')) ??
    remembered.get(text) ??
    remember(copyOf(text))
  );
}

function remember(name: string): Address {
  const address = parseAddress(name) ?? { ip: NOWHERE.ip, text: escapeKeyPart(name) };
  if (remembered.size >= MAX_REMEMBERED) remembered.clear();
  remembered.set(name, address);
  return address;
}

export const isAddress = (client: LoggedClient | undefined): boolean =>
  typeof client === 'number' || (client !== undefined && client.ip !== NOWHERE.ip);

/** Takes one address, or a chain of them that ends with the peer. */
export function setChain(entry: Entry, chain: string): void {
  const comma = chain.includes(',') ? chain.lastIndexOf(',') : -1;
  entry.client = clientNamed(comma === -1 ? chain : chain.slice(comma + 1).trim());
  if (comma !== -1) entry.forwardedFor = chain.slice(0, comma);
}

/** X-Forwarded-For without a last entry that is the peer itself. */
export function withoutPeer(chain: string, peer: Address): string {
  const comma = chain.lastIndexOf(',');
  return chain.slice(comma + 1).trim() === peer.text ? chain.slice(0, Math.max(0, comma)) : chain;
}

/** Throws if the logged addresses are plainly those of a few proxies, each with many clients. */
export function checkNotProxied(
  sample: readonly [address: string | undefined, forwardedFor: string | undefined][],
  [addressName, chainName]: readonly (string | undefined)[],
  trusts: readonly Trust[] = [],
): void {
  const forwarded = sample.flatMap(([address, chain]) => {
    const peer = address === undefined ? undefined : parseAddress(address);
    if (peer && trusts.some((trust) => isTrusted(peer, 0, trust))) return [];
    const client = peer && chain && peer.ip.range() !== 'unicast' && withoutPeer(chain, peer);
    return client ? [{ proxy: peer.text, client }] : [];
  });
  const proxies = new Set(forwarded.map(({ proxy }) => proxy));
  const clients = new Set(forwarded.map(({ client }) => client));
  const isMost = forwarded.length >= Math.max(LEAST_FORWARDED, sample.length / 2);
  if (!isMost || proxies.size > MOST_PROXIES || clients.size <= proxies.size) return;
  throw new SetupError([
    `its requests come through a proxy, ${[...proxies][0]}, whose clients would count as one. Set trustedProxies, or choose with --field address=${chainName} or --field address=${addressName}`,
  ]);
}
