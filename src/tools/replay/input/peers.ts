import { escapeKeyPart } from '../../../core/key.ts';
import { SetupError } from '../../../core/setup-error.ts';
import {
  type Address,
  isTrusted,
  NOWHERE,
  parseAddress,
  type Trust,
} from '../../../http/address.ts';
import type { Entry } from './entry.ts';

const DOT = '.'.charCodeAt(0) - 48;
const MAX_REMEMBERED = 50_000;

// Fewer lines, or more proxies, prove nothing.
const [LEAST_FORWARDED, MOST_PROXIES] = [10, 8];

const remembered = new Map<string | number, Address>();

/** A client's name that is no address, such as a host's or a user's, stands in for one. */
export function peerNamed(text: string): Address {
  // A port would make a new name of every connection.
  const number = ipv4NumberOf(text.includes(':') ? text.replace(/:\d+$/, '') : text);
  let peer = remembered.get(number ?? text);
  if (peer === undefined) {
    // A slice would keep a whole block of the log in memory.
    const name = Buffer.from(text).toString();
    peer = parseAddress(name) ?? { ip: NOWHERE.ip, text: escapeKeyPart(name) };
    if (remembered.size >= MAX_REMEMBERED) remembered.clear();
    remembered.set(number ?? name, peer);
  }
  return peer;
}

/** A number is found in a Map several times as fast as text that has just been cut from a line. */
function ipv4NumberOf(text: string): number | undefined {
  let [number, octet, digits, dots] = [0, 0, 0, 0];
  for (let i = 0; i < text.length; i++) {
    const digit = text.charCodeAt(i) - 48;
    if (digit === DOT && digits > 0) {
      number = (number << 8) | octet;
      octet = digits = 0;
      dots++;
    } else {
      const hasLeadingZero = digits++ > 0 && octet === 0;
      octet = octet * 10 + digit;
      if (digit < 0 || digit > 9 || octet > 255 || hasLeadingZero) return undefined;
    }
  }
  return dots === 3 && digits > 0 ? (number << 8) | octet : undefined;
}

export const isAddress = (peer: Address | undefined): boolean =>
  peer !== undefined && peer.ip !== NOWHERE.ip;

/** Takes one address, or a chain of them that ends with the peer. */
export function setChain(entry: Entry, chain: string): void {
  const comma = chain.lastIndexOf(',');
  entry.peer = peerNamed(comma === -1 ? chain : chain.slice(comma + 1).trim());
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
