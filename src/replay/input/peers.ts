import { escapeKeyPart } from '../../core/key.ts';
import { type Address, NOWHERE, parseAddress } from '../../policy/address.ts';
import type { Entry } from './entry.ts';

const DOT = '.'.charCodeAt(0) - 48;
const MAX_REMEMBERED = 50_000;

const remembered = new Map<string | number, Address>();

/** A client's name that is no address, such as a host's or a user's, stands in for one. */
export function peerNamed(text: string): Address {
  const number = ipv4NumberOf(text);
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
