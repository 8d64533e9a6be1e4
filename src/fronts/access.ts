// Checks for the ports that take a token, and that without one serve only programs on this machine.

import { hash, timingSafeEqual } from 'node:crypto';
import { parseAddress } from '../http/address.ts';
import { normalHost } from '../policy/request.ts';

const PROXY_HEADER = /^(forwarded|via|x-real-ip|x-forwarded-.*)$/;

export const bearerTokenIn = (authorization: string): string | undefined =>
  /^bearer +(.+)$/i.exec(authorization)?.[1];

/** `sent` is a header's value. Digests have one length, so the time tells nothing of the secret's. */
export function isSecret(sent: string, secret: string): boolean {
  const digestOf = (bytes: Buffer): Buffer => hash('sha256', bytes, 'buffer');
  return timingSafeEqual(digestOf(Buffer.from(sent, 'latin1')), digestOf(Buffer.from(secret)));
}

/** The names are in lower case. */
export const cameThroughProxy = (headerNames: readonly string[]): boolean =>
  headerNames.some((name) => PROXY_HEADER.test(name));

/** Whether the host is a name that someone else's DNS could point at this port. */
export function mayBeRebound(host: string | undefined): boolean {
  if (host === undefined) return false;
  const name = normalHost(host);
  return !/(^|\.)localhost$/.test(name) && parseAddress(name) === undefined;
}
