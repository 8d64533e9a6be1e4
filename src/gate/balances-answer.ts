// What `quotaPath` answers.

import type { Admitter } from '../admission/admitter.ts';
import { extrasOf } from '../admission/overage.ts';
import type { Charge } from '../core/store.ts';
import { toWire } from '../core/text.ts';
import { faultAnswer, type HttpAnswer, jsonAnswer } from '../http/answers.ts';
import type { HeaderList } from '../http/fields.ts';
import { accountsOf } from '../policy/balances.ts';
import type { Evaluation } from '../policy/evaluation.ts';

export async function balancesAnswer(
  evaluation: Evaluation,
  admitter: Admitter,
  quota: HeaderList,
): Promise<HttpAnswer> {
  const accounts = accountsOf(evaluation);
  const outcomes = accounts.length > 0 ? (await admitter.peek(accounts)).outcomes : [];
  if (outcomes.some(({ unavailable }) => unavailable)) return faultAnswer('STORE_UNAVAILABLE');
  const balances = await Promise.all(
    outcomes.map(async ({ limit, remaining, resetMs }, i) => {
      const { overage, credits } = await extrasOf(
        admitter.store,
        accounts[i] as Charge,
        evaluation.policy.directory?.grants,
      );
      return [limit.name, { capacity: limit.capacity, remaining, resetMs, overage, credits }];
    }),
  );
  const body = toWire(JSON.stringify({ limits: Object.fromEntries(balances) }));
  return jsonAnswer(200, [...quota, 'cache-control', 'no-store'], body);
}
