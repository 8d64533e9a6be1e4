import type { Decision } from '../../core/decision.ts';
import { readHeaderStyles } from '../../http/header-styles.ts';
import { type HeaderStyle, quotaHeaders } from '../../http/quota-headers.ts';

type HeaderChoice = HeaderStyle | 'none';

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
