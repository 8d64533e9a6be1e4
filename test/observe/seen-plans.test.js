import { expect, test } from 'vitest';
import { withAnchors } from '../../src/core/limit.ts';
import { SeenPlans } from '../../src/observe/seen-plans.ts';
import { limitOf } from '../support/limits.js';

test("a key's plan is remembered when its months begin on a day of its own", () => {
  const [limit, pro] = ['10/month', '99/month'].map((rate) =>
    limitOf({ rate, algorithm: 'fixed-window' }, 'quota'),
  );
  const seen = new SeenPlans();
  seen.useRules([{ limit, by: [{ kind: 'tenant' }], plans: new Map([['pro', pro]]) }]);
  seen.decided({ at: 1 }, [{ limit: withAnchors(pro, { billingAnchor: 0 }), key: '=acme' }]);
  expect(seen.of('quota', '=acme')).toMatchObject({ plan: 'pro' });
});
