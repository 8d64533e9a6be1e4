import { X509Certificate } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { z } from 'zod';
import type { Certificate, Endpoint } from '../transport/listen.ts';
import type { ExtProcSettings } from './config.ts';
import { either, ifOtherwiseSound, isMapValue, section, text } from './fields.ts';
import { describeFileFault } from './problems.ts';

export function parseEndpoint(written: string): Endpoint {
  const [, ipv6, host, port] = /^(?:(?:\[(.+)\]|([^:/]*)):)?(\d+)$/.exec(written) ?? [];
  if (Number(port) <= 65_535) return { host: ipv6 ?? (host || undefined), port: Number(port) };
  // What is written may be a token, as in `admin: TOKEN`, so it is not quoted.
  throw new RangeError('must be a port or an address such as 127.0.0.1:8080');
}

export const endpointSchema = text(parseEndpoint, { type: ['string', 'integer'] });

/** The text of a file that is named relative to the policy's folder. */
export function fileContents(folder: string): z.ZodType<string> {
  return text((name) => {
    if (name.includes('-----BEGIN')) throw new Error('must be the name of a file, not its text');
    try {
      return readFileSync(resolve(folder, name), 'utf8');
    } catch (error) {
      // What is neither a file nor like a file's name may be the key or the password itself.
      if (
        !existsSync(resolve(folder, name)) &&
        !/^\.{0,2}(\/[a-z\d._-]+)+$|\.[a-z]{2,8}$/.test(name)
      )
        throw new Error(`names no file that can be read from ${resolve(folder)}`);
      throw new Error(`cannot read ${resolve(folder, name)}: ${describeFileFault(error)}`);
    }
  });
}

export function certificateFile(folder: string): z.ZodType<string> {
  return fileContents(folder).refine(
    (pem) => faultOf(() => new X509Certificate(pem)) === undefined,
    'is not a PEM certificate',
  );
}

export function certificateSchema(
  folder: string,
  more?: Record<never, z.ZodType>,
): z.ZodType<Certificate> {
  return section({
    ...more,
    cert: certificateFile(folder).describe('A PEM file of the certificate and its chain.'),
    key: fileContents(folder).describe('A PEM file of the private key.'),
  }).superRefine((certificate, context) => {
    const mismatch = keyMismatchOf(certificate);
    if (mismatch) context.addIssue(mismatch);
  }, ifOtherwiseSound);
}

/** Whoever reaches this port is believed about who is calling, so a port alone is on loopback. */
export const localEndpoint = text(
  (written) => ({ ...parseEndpoint(written), ...(/^\d+$/.test(written) && { host: '127.0.0.1' }) }),
  { type: ['string', 'integer'] },
);

export function extProcSchema(folder: string): z.ZodType<ExtProcSettings> {
  const ca = certificateFile(folder)
    .optional()
    .describe("A PEM file of the certificates that Envoy's own must be signed by.");
  const asMap = section({
    listen: localEndpoint.describe('host:port, or a port on loopback.'),
    tls: certificateSchema(folder, { ca }).optional().describe('Serve TLS.'),
  });
  return either(isMapValue, asMap, localEndpoint).transform((written) =>
    'port' in written
      ? { listen: written, tls: undefined }
      : { listen: written.listen, tls: written.tls },
  );
}

export function keyMismatchOf(certificate: Certificate): string | undefined {
  const fault = faultOf(() => createSecureContext(certificate));
  return fault && `key is not the unencrypted PEM key of cert (${fault})`;
}

function faultOf(attempt: () => unknown): string | undefined {
  try {
    attempt();
    return undefined;
  } catch (error) {
    return (error as { reason?: string }).reason ?? (error as Error).message;
  }
}
