// Most clients are IPv4 addresses. As numbers they take no memory, and need no look-up.

import ipaddr from 'ipaddr.js';
import type { Address } from '../../../http/address.ts';

const DOT = '.'.charCodeAt(0) - 48;
const OCTETS = Array.from({ length: 256 }, (_, octet) => `${octet}`);
const OCTETS_WITH_DOT = OCTETS.map((octet) => `${octet}.`);

/** Undefined for anything but an address in its one spelling. */
export function ipv4NumberOf(text: string): number | undefined {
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

export function addressOfNumber(number: number): Address {
  const [a, b, c, d] = [number >>> 24, (number >> 16) & 255, (number >> 8) & 255, number & 255];
  const text = (OCTETS_WITH_DOT[a] as string) + OCTETS_WITH_DOT[b] + OCTETS_WITH_DOT[c] + OCTETS[d];
  return { ip: new ipaddr.IPv4([a, b, c, d]), text };
}
