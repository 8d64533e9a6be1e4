import type { Decision } from '../../core/decision.ts';
import { readHeaderStyles } from '../../http/header-styles.ts';
import { quotaHeaders } from '../../http/quota-headers.ts';
import type { HeaderChoice } from './options.ts';

/** The quota headers that a middleware would send for a decision, and a refusal's Retry-After. */
export function rateLimitHeaders(
  decision: Decision | undefined,
  styles: HeaderChoice | readonly HeaderChoice[] = 'x-ratelimit',
): Record<string, string> {
  const chosen = readHeaderStyles(styles);
  if (decision === undefined) return {};
  const hasQuota = decision.reason !== 'store-unavailable' && Number.isFinite(decision.remaining);
  const list = hasQuota ? quotaHeaders(decision, chosen) : [];
  const headers: Record<string, string> = {};
  for (let i = 0; i < list.length; i += 2) headers[list[i] as string] = list[i + 1] as string;
  if (!decision.allowed && Number.isFinite(decision.retryAfterMs))
    headers['retry-after'] = `${Math.max(1, Math.ceil(decision.retryAfterMs / 1000))}`;
  return headers;
}
