// Versions 1 and 2 of HAProxy's PROXY protocol.
import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { type Address, parseAddress } from '../../http/address.ts';

export interface ProxyHeader {
  /** How many bytes it takes. */
  readonly length: number;
  /** Undefined if the balancer speaks for itself, as in a health check, or does not know. */
  readonly client: Address | undefined;
}

/** `absent` is for bytes that begin as neither version does. Undefined asks for more bytes. */
export type ProxyReading = ProxyHeader | 'absent' | 'malformed' | undefined;

/** Version 2 allows 64 KiB, but balancers send a few hundred bytes at most. */
export const MAX_PROXY_HEADER_BYTES = 4096;

const V1_SIGNATURE = Buffer.from('PROXY ');
const V1_MAX_BYTES = 107;
const V1_LINE = /^PROXY (?:UNKNOWN(?: [ -~]*)?|TCP([46]) (\S+) (\S+) (\d{1,5}) (\d{1,5}))\r\n$/;

const V2_SIGNATURE = Buffer.from('\r\n\r\n\0\r\nQUIT\n');
const V2_FIXED_BYTES = 16;
const V2_LOCAL = 0x20;
const V2_PROXY = 0x21;
const V2_STREAM = 1;
const V2_DATAGRAM = 2;
/** By family: unspecified, IPv4, IPv6 and Unix. A block has both addresses, and any ports. */
const V2_FAMILIES = [
  { blockBytes: 0, ipBytes: 0 },
  { blockBytes: 12, ipBytes: 4 },
  { blockBytes: 36, ipBytes: 16 },
  { blockBytes: 216, ipBytes: 0 },
];

/** Reads the header at the start of a connection's bytes. More bytes never change its answer. */
export function readProxyHeader(bytes: Buffer): ProxyReading {
  if (mayStartWith(bytes, V1_SIGNATURE)) return readVersion1(bytes);
  if (mayStartWith(bytes, V2_SIGNATURE)) return readVersion2(bytes);
  return 'absent';
}

export const hasProxySignature = (bytes: Buffer): boolean =>
  [V1_SIGNATURE, V2_SIGNATURE].some(
    (signature) => bytes.length >= signature.length && mayStartWith(bytes, signature),
  );

function mayStartWith(bytes: Buffer, signature: Buffer): boolean {
  const length = Math.min(bytes.length, signature.length);
  return signature.compare(bytes, 0, length, 0, length) === 0;
}

function readVersion1(bytes: Buffer): ProxyReading {
  const length = bytes.subarray(0, V1_MAX_BYTES).indexOf('\n') + 1;
  if (length === 0) return bytes.length < V1_MAX_BYTES ? undefined : 'malformed';
  const match = V1_LINE.exec(bytes.toString('latin1', 0, length));
  if (match === null) return 'malformed';
  const [, family, source = '', destination = '', ...ports] = match;
  if (family === undefined) return { length, client: undefined };
  const isOfFamily = family === '4' ? isIPv4 : isIPv6;
  const isSound =
    [source, destination].every((address) => isOfFamily(address) && !address.includes('%')) &&
    ports.every((port) => Number(port) <= 65_535);
  const client = isSound ? parseAddress(source) : undefined;
  return client ? { length, client } : 'malformed';
}

/** The TLVs that follow the addresses are skipped. */
function readVersion2(bytes: Buffer): ProxyReading {
  if (bytes.length < V2_FIXED_BYTES) return undefined;
  const command = bytes.readUInt8(12);
  const family = V2_FAMILIES[bytes.readUInt8(13) >> 4];
  const transport = bytes.readUInt8(13) & 0xf;
  const length = V2_FIXED_BYTES + bytes.readUInt16BE(14);
  if (length > MAX_PROXY_HEADER_BYTES) return 'malformed';
  if (command === V2_LOCAL)
    return bytes.length < length ? undefined : { length, client: undefined };
  if (command !== V2_PROXY || family === undefined || transport > V2_DATAGRAM) return 'malformed';
  if (length < V2_FIXED_BYTES + family.blockBytes) return 'malformed';
  if (bytes.length < length) return undefined;
  if (transport !== V2_STREAM || family.ipBytes === 0) return { length, client: undefined };
  const source = bytes.subarray(V2_FIXED_BYTES, V2_FIXED_BYTES + family.ipBytes);
  return { length, client: parseAddress(ipaddr.fromByteArray([...source]).toString()) };
}
