import type { Config } from '../../config/config.ts';
import { isPrepaid } from '../../core/limit.ts';
import { billingCalendarOf } from '../../customers/billing/periods.ts';
import { limitsOf } from '../../policy/rule.ts';

export function* warningsAboutBilling(policy: Config): Generator<string> {
  const { rules, webhooks, admin, state, database } = policy;
  const calendar = billingCalendarOf(rules);
  for (const rule of rules) {
    const { name, shadow, monthly, billing } = rule.limit;
    const overages = limitsOf([rule]).flatMap((limit) => limit.billing?.overage ?? []);
    const isNotifying = Boolean(billing?.notifyAt.length);
    if (overages.length === 0 && !isNotifying) continue;
    if (shadow) yield `limits.${name}: a shadow bills nothing and gives no events`;
    if (isNotifying && webhooks.length === 0)
      yield `limits.${name}: there are no webhooks, so its events are only in /api/events`;
    if (overages.length === 0) continue;
    if (!admin && !database)
      yield `limits.${name}: without admin, nothing can grant credits or read overage`;
    if (state === 'none' && !database)
      yield `limits.${name}: under state: none, a restart loses all credits and overage`;
    const isBilled = overages.some((limit) => !isPrepaid(limit));
    if (
      isBilled &&
      monthly &&
      (monthly.months !== calendar.months || monthly.timeZone !== calendar.timeZone)
    )
      yield `limits.${name}: usage reports by period follow an earlier limit, whose months or time zone differ`;
  }
  for (const { url } of webhooks) {
    const { protocol, hostname } = new URL(url);
    if (protocol === 'http:' && !/^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname))
      yield `webhooks: events go to ${hostname} unencrypted, with customers' metadata`;
  }
}
