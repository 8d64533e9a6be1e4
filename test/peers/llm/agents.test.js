import { describe, expect, test } from 'vitest';
import { as } from '../../support/callers.js';
import { call } from '../../support/http.js';
import { DOCS_POLICY, expectCharged, GATEWAY, PRICE, runAgent, startSetup } from './setups.js';
import { ANSWER, startStandIn, USAGE, USAGE_WITH_WRITES } from './stand-in.js';

const LINE = 'The gateway counts what each team spends, and refuses a call once it is all gone.\n';
const CONTEXT = LINE.repeat(Math.ceil(300_000 / LINE.length));

function withRate(name, rate) {
  const limit = { ...DOCS_POLICY.limits[name], rate, plans: undefined };
  return { limits: { ...DOCS_POLICY.limits, [name]: limit } };
}

const isPace = ({ limit }) => limit === 'pace';

/** Stops the gateway, so that its log is whole, and gives the lines of the calls to a model. */
async function callsIn(gateway) {
  await gateway.stop();
  return gateway.logs(/^request$/).filter(({ method }) => method === 'POST');
}

/** An agent that changed its model would have made one call more. */
const statusesOfCalls = async (gateway) => (await callsIn(gateway)).map(({ status }) => status);

const answered = { code: 0, output: expect.stringContaining(ANSWER.trim()) };
const failed = (pattern) => ({ code: 1, output: expect.stringMatching(pattern) });

describe.each([
  { heading: 'Claude Code', usage: USAGE_WITH_WRITES, whenSpent: /429.*budget/ },
  { heading: 'Codex CLI', usage: USAGE, whenSpent: /Quota exceeded/ },
])('$heading', ({ heading, usage, whenSpent }) => {
  test('works with 300 kB of context', async () => {
    const standIn = await startStandIn();
    const gateway = await startSetup(heading, standIn);
    expect(await runAgent(heading, CONTEXT)).toEqual(answered);
    expect(JSON.stringify(standIn.calls).length).toBeGreaterThan(300_000);
    await expectCharged(gateway, [usage]);
    expect(await statusesOfCalls(gateway)).toEqual([200]);
  });

  test.each([
    ['short calls', ''],
    ['calls of 300 kB', CONTEXT],
  ])('has two %s in flight at once', async (_, context) => {
    const gateway = await startSetup(heading, await startStandIn({ together: 2 }));
    const runs = [runAgent(heading, context), runAgent(heading, context)];
    expect(await Promise.all(runs)).toEqual([answered, answered]);
    await expectCharged(gateway, [usage, usage]);
    expect(await statusesOfCalls(gateway)).toEqual([200, 200]);
  });

  test('stops at once when the budget is spent', async () => {
    // The stand-in's answer to one small call uses it all.
    const prices = { '*': PRICE, dear: { input: 1000, cachedInput: 1000, output: 1000 } };
    const gateway = await startSetup(heading, await startStandIn(), {
      ...withRate('budget', '$5/month'),
      prices,
    });
    const body = JSON.stringify({ model: 'dear', max_tokens: 100, messages: [] });
    const headers = { ...as('ann').headers, 'content-type': 'application/json' };
    await call(GATEWAY, '/v1/messages', { method: 'POST', headers, body });
    expect(await runAgent(heading)).toEqual(failed(whenSpent));
    expect(await statusesOfCalls(gateway)).toEqual([200, 429]);
  });

  test('is told when streams outrun the budget, and keeps its model', async () => {
    const texts = [...Array(2000).fill(LINE.repeat(3)), ANSWER];
    const standIn = await startStandIn({ together: 2, texts, output: 100_000 });
    const gateway = await startSetup(heading, standIn, withRate('budget', '$1/month'));
    const runs = await Promise.all([runAgent(heading), runAgent(heading)]);
    // The call that is left alone may finish.
    expect(runs).toContainEqual(failed(whenSpent));
    for (const run of runs) expect(run).toEqual(run.code === 0 ? answered : failed(whenSpent));
    expect(standIn.calls).toHaveLength(2);
    const paces = (await callsIn(gateway)).map(({ limits }) => limits.find(isPace).key);
    expect(new Set(paces)).toEqual(new Set([expect.stringContaining(standIn.calls[0].model)]));
  });

  test.each([
    ['can never fit the pace', withRate('pace', '20000/min'), /pace/],
    ['can never fit the budget', withRate('budget', '$0.05/month'), /budget/],
    ['is for a model with no price', { prices: { other: PRICE } }, /price/],
  ])('stops at once, and says why, when a call %s', async (_, changes, reason) => {
    const standIn = await startStandIn();
    const gateway = await startSetup(heading, standIn, changes);
    expect(await runAgent(heading, CONTEXT)).toEqual(failed(reason));
    expect(standIn.calls).toEqual([]);
    expect(await statusesOfCalls(gateway)).toHaveLength(1);
  });
});
