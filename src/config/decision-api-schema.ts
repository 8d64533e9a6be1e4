import type { z } from 'zod';
import { parseAddress } from '../http/address.ts';
import type { Endpoint } from '../transport/listen.ts';
import type { DecisionApiSettings } from './config.ts';
import { duration, either, isMapValue, section, text } from './fields.ts';
import { certificateSchema, localEndpoint } from './network-schema.ts';

const DEFAULT_SLOT_TIMEOUT_MS = 60_000;

const isLoopback = ({ host = '' }: Endpoint): boolean =>
  host === 'localhost' || parseAddress(host)?.ip.range() === 'loopback';

export function decisionApiSchema(folder: string): z.ZodType<DecisionApiSettings> {
  const asMap = section({
    listen: localEndpoint.describe('host:port, or a port on loopback.'),
    token: text(String)
      .optional()
      .describe('What callers send as a Bearer token. Required off loopback.'),
    tls: certificateSchema(folder).optional().describe('Serve HTTPS.'),
    slotTimeout: duration(1)
      .optional()
      .describe('When the slots of a decision that nobody settles lapse. Default: 60s.'),
  });
  return either(isMapValue, asMap, localEndpoint).transform((written, context) => {
    const settings: z.output<typeof asMap> = 'port' in written ? { listen: written } : written;
    const { listen, token, tls, slotTimeout: slotTimeoutMs = DEFAULT_SLOT_TIMEOUT_MS } = settings;
    if (!token && !isLoopback(listen))
      context.addIssue('needs a token off loopback, as in { listen: 0.0.0.0:9003, token: TOKEN }');
    return { listen, token, tls, slotTimeoutMs };
  });
}
