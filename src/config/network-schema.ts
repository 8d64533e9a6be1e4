import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import type { z } from 'zod';
import type { Upstream } from '../policy/settings.ts';
import type { Certificate, Endpoint } from './config.ts';
import { duration, either, flag, isMapValue, section, text } from './fields.ts';
import { describeFileFault } from './problems.ts';

const DEFAULT_UPSTREAM_TIMEOUT_MS = 60_000;

export function parseEndpoint(written: string): Endpoint {
  const [, ipv6, host, port] = /^(?:(?:\[(.+)\]|([^:/]*)):)?(\d+)$/.exec(written) ?? [];
  if (Number(port) <= 65_535) return { host: ipv6 ?? (host || undefined), port: Number(port) };
  throw new RangeError(`"${written}" is not a port or an address such as 127.0.0.1:8080`);
}

export const endpointSchema = text(parseEndpoint, { type: ['string', 'integer'] });

// No message repeats the URL, which could hold a password.
const upstreamUrl = text((written) => {
  const url = URL.parse(written.includes('://') ? written : `http://${written}`);
  if (url === null || !/^https?:$/.test(url.protocol) || /^\d+$/.test(written)) {
    throw new RangeError('must be an http or https URL, such as http://127.0.0.1:3000');
  }
  if (url.username || url.password) throw new RangeError('cannot hold a user name or password');
  if (url.href !== `${url.origin}/`) {
    throw new RangeError(`cannot have a path, as requests keep their own: write ${url.origin}`);
  }
  return url;
});

/** The text of a file that is named relative to the policy's folder. */
export function fileContents(folder: string): z.ZodType<string> {
  return text((name) => {
    if (name.includes('-----BEGIN')) throw new Error('must be the name of a file, not its text');
    try {
      return readFileSync(resolve(folder, name), 'utf8');
    } catch (error) {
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

export function upstreamSchema(folder: string): z.ZodType<Upstream> {
  const asMap = section({
    url: upstreamUrl,
    timeout: duration(1).optional().describe('The wait for an answer to begin. Default: 60s.'),
    preserveHost: flag.optional().describe("Send the caller's Host. Default: only over http."),
    ca: certificateFile(folder).optional().describe('A PEM file of the certificates to trust.'),
  });
  return either(isMapValue, asMap, upstreamUrl).transform((written): Upstream => {
    const options: z.output<typeof asMap> = written instanceof URL ? { url: written } : written;
    const { url, ca, timeout = DEFAULT_UPSTREAM_TIMEOUT_MS } = options;
    // An HTTPS upstream is usually a named service that refuses other hosts.
    const preserveHost = options.preserveHost ?? url.protocol === 'http:';
    return { url, origin: url.origin, ca, timeoutMs: timeout, preserveHost };
  });
}

export function certificateSchema(folder: string): z.ZodType<Certificate> {
  return section({
    cert: certificateFile(folder).describe('A PEM file of the certificate and its chain.'),
    key: fileContents(folder).describe('A PEM file of the private key.'),
  }).superRefine(
    (certificate, context) => {
      const fault = faultOf(() => createSecureContext(certificate));
      if (fault) context.addIssue(`key is not the unencrypted PEM key of cert (${fault})`);
    },
    { when: ({ issues }) => issues.length === 0 },
  );
}

function faultOf(attempt: () => unknown): string | undefined {
  try {
    attempt();
    return undefined;
  } catch (error) {
    return (error as { reason?: string }).reason ?? (error as Error).message;
  }
}

const LOOPBACK = ['localhost', '127.0.0.1', '::1', '0.0.0.0', '::'];

/** Whether requests to this upstream would come straight back. */
export function pointsAt({ url }: Upstream, { host = '::', port }: Endpoint): boolean {
  const target = url.hostname.replace(/^\[|\]$/g, '');
  const sameHost = target === host || (LOOPBACK.includes(target) && LOOPBACK.includes(host));
  return sameHost && Number(url.port || (url.protocol === 'https:' ? 443 : 80)) === port;
}
