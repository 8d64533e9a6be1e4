// What `quotaPath` answers.

import type { Admitter } from '../admission/admitter.ts';
import { extrasOf, shownExtras } from '../admission/overage.ts';
import { describePeriod } from '../core/billing-periods.ts';
import { fromMillionths, numberOf } from '../core/money.ts';
import type { Charge } from '../core/store.ts';
import { toWire } from '../core/text.ts';
import { faultAnswer, type HttpAnswer, jsonAnswer } from '../http/answers.ts';
import type { HeaderList } from '../http/fields.ts';
import { accountsOf } from '../policy/balances.ts';
import type { ModelCosts } from '../policy/directory.ts';
import type { Evaluation } from '../policy/evaluation.ts';

export async function balancesAnswer(
  evaluation: Evaluation,
  admitter: Admitter,
  quota: HeaderList,
): Promise<HttpAnswer> {
  const accounts = accountsOf(evaluation);
  const outcomes = accounts.length > 0 ? (await admitter.peek(accounts)).outcomes : [];
  if (outcomes.some(({ unavailable }) => unavailable)) return faultAnswer('STORE_UNAVAILABLE');
  const { policy, request } = evaluation;
  const balances = outcomes.map(async ({ limit, remaining, resetMs }, i) => {
    const extras = await extrasOf(admitter.store, accounts[i] as Charge, policy.directory?.grants);
    const balance = {
      capacity: numberOf(limit, limit.capacity),
      remaining: numberOf(limit, remaining),
      resetMs,
      ...shownExtras(limit, extras),
      currency: limit.currency,
    };
    return [limit.name, balance];
  });
  const [limits, costs] = await Promise.all([
    Promise.all(balances),
    request.identity && policy.directory?.costsOf?.(request.identity),
  ]);
  const cost = costs && describeCosts(costs);
  const body = toWire(JSON.stringify({ limits: Object.fromEntries(limits), cost }));
  return jsonAnswer(200, [...quota, 'cache-control', 'no-store'], body);
}

function describeCosts({ period, at, currency, byModel }: ModelCosts): object {
  const models = [...byModel].sort(([, a], [, b]) => b - a);
  return {
    ...describePeriod(period),
    asOf: new Date(at).toISOString(),
    currency,
    total: fromMillionths(models.reduce((sum, [, cost]) => sum + cost, 0)),
    models: Object.fromEntries(models.map(([model, cost]) => [model, fromMillionths(cost)])),
  };
}
