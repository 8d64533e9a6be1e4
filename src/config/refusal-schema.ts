import { z } from 'zod';
import { toWire } from '../core/text.ts';
import type { Refusal } from '../http/refusal.ts';
import { joinRefusals, misspellingIn } from '../policy/refusals.ts';
import type { ProxyName } from './config.ts';
import { either, ifOtherwiseSound, isMapValue, scalar, section, wholeNumber } from './fields.ts';
import type { Path, ReportProblem } from './problems.ts';
import { headersToSet } from './upstream-schema.ts';

const asJson = z
  .record(z.string(), z.unknown())
  .transform((map) => ({ text: toWire(JSON.stringify(map)), isJson: true }));

const asText = scalar({ type: 'string' }, (value) => ({
  text: toWire(String(value)),
  isJson: false,
}));
const empty = z.literal('').transform((text) => ({ text, isJson: false }));

export const refusalSchema: z.ZodType<Refusal> = section({
  status: wholeNumber(400, 599).optional().describe('Default: 429.'),
  headers: headersToSet.optional().describe('Added to the usual ones, or set in their place.'),
  body: either(
    isMapValue,
    asJson,
    either((value) => value === '', empty, asText),
  )
    .optional()
    .describe(
      'Text, or a map to send as JSON. {retryAfter}, {limit} and {requestId} are filled in.',
    ),
}).superRefine(({ headers, body }, context) => {
  const misspelling = misspellingIn({ headers, body });
  if (misspelling) context.addIssue(misspelling);
  // YAML reads a bare {retryAfter} as a map.
  const bare = body?.isJson && /\{"(retryAfter|limit|requestId)":null\}/.exec(body.text)?.[1];
  if (bare) context.addIssue(`put quotes round {${bare}}`);
}, ifOtherwiseSound);

interface Written {
  readonly refusal?: Refusal | undefined;
  readonly limits: Record<string, { readonly refusal?: Refusal | undefined }>;
  readonly forwardAuth?: ProxyName | undefined;
}

/** By the name of the limit. */
export function refusalsOf(
  { refusal, limits, forwardAuth }: Written,
  report: ReportProblem,
): Map<string, Refusal> {
  const check = (path: Path, own: Refusal | undefined): void => {
    const fault = own && forwardAuth && whyProxyCannotSend(forwardAuth, own);
    if (fault) report(path, fault);
  };
  check(['refusal'], refusal);
  const refusals = new Map<string, Refusal>();
  for (const [name, { refusal: own }] of Object.entries(limits)) {
    check(['limits', name, 'refusal'], own);
    const joined = joinRefusals(refusal, own);
    if (joined) refusals.set(name, joined);
  }
  return refusals;
}

const NGINX_STATUSES = [400, 401, 403, 429, 500, 503];

/** What of a refusal the proxy could not pass on. */
function whyProxyCannotSend(
  proxy: ProxyName,
  { status = 429, headers, body }: Refusal,
): string | undefined {
  if (proxy === 'envoy' && status >= 500)
    return 'cannot have a 5xx, which Envoy takes for a failure of Weirgate';
  if (!proxy.endsWith('nginx')) return undefined;
  if (!NGINX_STATUSES.includes(status))
    return `can have only the statuses that nginx's recipe restores: ${NGINX_STATUSES.join(', ')}`;
  if (headers?.size) return 'cannot have headers, which nginx drops: add them in its configuration';
  // It goes in a header, and nginx reads 4 KiB of those.
  if (body && (!body.isJson || body.text.length > 2000))
    return 'can have only a JSON body of up to 2,000 bytes behind nginx: write it as a map';
  return undefined;
}
