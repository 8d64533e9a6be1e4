import { escapeKeyPart } from '../../core/key.ts';
import { type Address, parseAddress } from '../../policy/address.ts';
import type { Entry } from './entry.ts';

const MAX_REMEMBERED = 100_000;

export const NOWHERE = parseAddress('0.0.0.0') as Address;

const remembered = new Map<string, Address>();

/** A client's name that is no address, such as a host's or a user's, stands in for one. */
export function peerNamed(text: string): Address {
  let peer = remembered.get(text);
  if (peer === undefined) {
    // A slice would keep a whole block of the log in memory.
    const name = Buffer.from(text).toString();
    peer = parseAddress(name) ?? { ip: NOWHERE.ip, text: escapeKeyPart(name) };
    if (remembered.size >= MAX_REMEMBERED) remembered.clear();
    remembered.set(name, peer);
  }
  return peer;
}

/** Takes one address, or a chain of them that ends with the peer. */
export function setChain(entry: Entry, chain: string): void {
  const comma = chain.lastIndexOf(',');
  entry.peer = peerNamed(comma === -1 ? chain : chain.slice(comma + 1).trim());
  if (comma !== -1) entry.forwardedFor = chain.slice(0, comma);
}

/** Logs write a dash for what a request did not have. */
export function given(text: string | undefined): string | undefined {
  return text === '' || text === '-' ? undefined : text;
}
