import ipaddr from 'ipaddr.js';

type Ip = ipaddr.IPv4 | ipaddr.IPv6;

export interface Address {
  readonly ip: Ip;
  /** The one spelling of this address. */
  readonly text: string;
  /** Set for a TCP balancer that named no client. It passes on whatever headers its caller wrote. */
  readonly relaysBlindly?: true;
}

export type Range = [network: Ip, prefixLength: number];

/** The proxies in front of us: their addresses, or how many there are. */
export type Trust = readonly Range[] | number;

const WITH_PORT = /^(?:\[(.+)\]|([\d.]+))(?::\d+)?$/;

const DOTTED = /^(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.(?!$)|$)){4}$/;

/** Reads an address without its port or zone. An IPv4-mapped address is IPv4. */
export function parseAddress(written: string): Address | undefined {
  if (DOTTED.test(written)) return dottedAddress(written);
  const [, bracketed, dotted] = WITH_PORT.exec(written) ?? [];
  const bare = (bracketed ?? dotted ?? written).replace(/%[\w.:~-]*$/, '');
  // ipaddr.js alone would also take `127.1` and octal.
  if (bare.includes('.') && !DOTTED.test(bare.slice(bare.lastIndexOf(':') + 1))) return undefined;
  if (bare.includes(':') ? !ipaddr.IPv6.isValid(bare) : !bare.includes('.')) return undefined;
  const ip = ipaddr.process(bare);
  return { ip, text: ip.toString() };
}

/** Most addresses come like this, and ipaddr.js would try several other forms first. */
function dottedAddress(written: string): Address {
  const octets = written.split('.').map(Number);
  // A slice of a header would keep all of the request's head in memory for as long as it is a key.
  return { ip: new ipaddr.IPv4(octets), text: octets.join('.') };
}

/** Stands in where a request has no address. */
export const NOWHERE = parseAddress('0.0.0.0') as Address;

/** Reads an address or a CIDR range. */
export function parseRange(written: string): Range {
  const [, network = '', length] = /^([^/]*)(?:\/(\d+))?$/.exec(written.trim()) ?? [];
  const ip =
    WITH_PORT.test(network) && !DOTTED.test(network) ? undefined : parseAddress(network)?.ip;
  const bits = ip?.kind() === 'ipv4' ? 32 : 128;
  const mappedBits = bits === 32 && network.includes(':') ? 96 : 0;
  const prefixLength = length === undefined ? bits : Number(length) - mappedBits;
  if (ip === undefined || prefixLength < 0 || prefixLength > bits) {
    throw new RangeError(`"${written}" is not an IP address or a range such as 10.0.0.0/8`);
  }
  return [ip, prefixLength];
}

export function isWithin({ ip }: Address, ranges: readonly Range[]): boolean {
  return ranges.some(([network, bits]) => network.kind() === ip.kind() && ip.match(network, bits));
}

/** Whether the address that stands `hop` steps away from us is one of our proxies. */
export function isTrusted(address: Address, hop: number, trust: Trust): boolean {
  if (address.relaysBlindly) return false;
  return typeof trust === 'number' ? hop < trust : isWithin(address, trust);
}

/** The nearest address that is not a trusted proxy. Whatever lies beyond it may be invented. */
export function clientAddress(peer: Address, forwardedFor: string, trust: Trust): Address {
  const entries = forwardedFor.split(',').filter((entry) => entry.trim() !== '');
  let client = peer;
  for (let hop = 0; hop < entries.length && isTrusted(client, hop, trust); hop++) {
    const next = parseAddress((entries.at(-1 - hop) as string).trim());
    if (next === undefined) break;
    client = next;
  }
  return client;
}

/** One client holds a whole IPv6 network, so the network is the key. */
export function addressKey({ ip, text }: Address, ipv6Prefix: number): string {
  return ip.kind() === 'ipv4' ? text : networkOf(ip, ipv6Prefix);
}

/** Whom a budget counts against. */
export const clientKeyOf = (address: Address): string => addressKey(address, 64);

/** The range of this length that holds an address, in its one spelling. */
export function networkOf(ip: Ip, bits: number): string {
  const bytes = ip.toByteArray().map((byte, i) => {
    const keptBits = Math.min(8, Math.max(0, bits - i * 8));
    return byte & (0xff00 >> keptBits);
  });
  return `${ipaddr.fromByteArray(bytes)}/${bits}`;
}
