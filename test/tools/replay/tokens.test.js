import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { consumer } from '../../support/callers.js';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { weirgate } from '../../support/processes.js';
import { provider } from '../../support/provider.js';
import { seededDraws } from '../../support/random.js';
import { fileOf, iso, jsonFrom, policyOf } from './logs.js';

const TEAMS = Array.from({ length: 6 }, (_, i) => `team${i}`);
const PROMPTS = [5, 300, 1500, 9000].map((words) => 'word '.repeat(words));
const USAGE = ['input', 'output', 'model'].flatMap((role) => ['--field', `${role}=${role}`]);
const SETTINGS = {
  consumers: Object.assign({}, ...TEAMS.map((team) => consumer(team))),
  prices: {
    small: { input: 0.15, output: 0.6 },
    large: { input: 3, output: 15 },
    local: { input: 0, output: 0 },
  },
};

const chat = (url, team, model, content, script = {}) =>
  call(url, '/v1/chat/completions', {
    method: 'POST',
    headers: { 'x-api-key': `key-${team}`, 'x-script': JSON.stringify(script) },
    body: JSON.stringify({ model, messages: [{ role: 'user', content }] }),
  });

const decisionsOf = async (gateway, count) => {
  const lines = () => gateway.lines.filter((line) => line.includes('"arrivedAt"'));
  await expect.poll(() => lines().length).toBe(count);
  return lines();
};

/** A table has only the real input, so the provider bills each prompt what the gateway estimates. */
async function estimatesOfPrompts() {
  const gateway = await startGateway({
    upstream: (await startUpstream(provider)).url,
    decisionLog: 'all',
    limits: { input: { rate: '1000000/day', tokens: 'input' } },
  });
  for (const prompt of PROMPTS) await chat(gateway.url, 'nobody', 'small', prompt);
  return (await decisionsOf(gateway, PROMPTS.length)).map(
    (line) => JSON.parse(line).limits[0].cost,
  );
}

/** Makes random calls that overlap. In `rows`, a second passes with each arrival and each answer. */
async function callAtRandom(limits, seed) {
  const [draw, inputs] = [seededDraws(seed), await estimatesOfPrompts()];
  let onArrival;
  const upstream = await startUpstream((...exchange) => onArrival(() => provider(...exchange)));
  const gateway = await startGateway({
    ...SETTINGS,
    limits,
    upstream: upstream.url,
    decisionLog: 'all',
  });
  const [calls, inFlight] = [[], []];
  for (let second = 0; calls.length < 70 || inFlight.length > 0; second++) {
    // The decision log has whole milliseconds, and each step needs its own.
    await sleep(3);
    if (inFlight.length > 0 && (calls.length >= 70 || draw(8) < inFlight.length)) {
      const [{ made, answer, response }] = inFlight.splice(draw(inFlight.length), 1);
      answer();
      Object.assign(made, { status: (await response).status, seconds: second - made.second });
      continue;
    }
    const [team, prompt] = [TEAMS[draw(TEAMS.length)], draw(draw(PROMPTS.length) + 1)];
    const model = ['small', 'large', 'large', 'large', 'local', 'unpriced'][draw(6)];
    const made = { second, team, model, input: inputs[prompt], output: 1 + draw(1500), seconds: 0 };
    calls.push(made);
    const arrival = new Promise((resolve) => {
      onArrival = resolve;
    });
    const response = chat(gateway.url, team, model, PROMPTS[prompt], made);
    const first = await Promise.race([arrival, response]);
    if (typeof first === 'function') inFlight.push({ made, answer: first, response });
    else made.status = first.status;
  }
  const rows = calls.map(({ second, team, model, input, output, seconds }) =>
    [iso(second), team, model, input, output, seconds].join(),
  );
  return {
    calls,
    table: fileOf(['time,team,model,input,output,took', ...rows]),
    decisionLog: fileOf(await decisionsOf(gateway, calls.length)),
  };
}

const budget = (rate, tokens) => ({ rate, tokens, by: 'consumer', algorithm: 'sliding-log' });

test.each([
  ['input', 1, { input: budget('4000/day', 'input') }],
  ['output', 2, { output: budget('5000/day', 'output') }],
  ['total', 3, { total: budget('8000/day', 'total') }],
  ['money', 4, { money: budget('$0.06/day') }],
  ['all at once', 5, { total: budget('12000/day', 'total'), money: budget('$0.08/day') }],
])('a replay refuses the calls that the gateway does: %s', async (_, seed, limits) => {
  const { calls, table, decisionLog } = await callAtRandom(limits, seed * 7919);
  const policy = policyOf(limits, SETTINGS);
  const refused = calls.filter(({ status }) => status !== 200);
  expect(refused.length).toBeGreaterThan(5);
  expect(refused.length).toBeLessThan(50);
  const countsOf = (names) =>
    Object.fromEntries(names.map((name) => [name, names.filter((each) => each === name).length]));
  const replayed = async (...log) => {
    const { hardestHit } = await jsonFrom('replay', policy, ...log);
    return Object.fromEntries(hardestHit.map(({ key, refused }) => [key, refused]));
  };
  expect(await replayed(table, '--key', 'team', '--field', 'seconds=took', ...USAGE)).toEqual(
    countsOf(refused.map(({ team }) => team)),
  );
  // A call that cannot be metered is logged without its caller.
  expect(await replayed(decisionLog)).toEqual(
    countsOf(
      refused.map(({ team, model }) => (model === 'unpriced' && limits.money ? '127.0.0.1' : team)),
    ),
  );
});

const callsOf = (...costs) => fileOf(['time,used', ...costs.map((cost) => `${iso(0)},${cost}`)]);

test.each(['input', 'total'])(
  'tokens: %s charges the logged cost, and no flat reservation',
  async (tokens) => {
    const policy = policyOf({ llm: { rate: '2000/min', by: 'global', tokens } });
    const log = callsOf(2500, 1200, 900, 500, 200, 100, 1);
    const { refused, limits, notes } = await jsonFrom('replay', policy, log, '--cost', 'used');
    expect(refused).toBe(3);
    expect(limits.llm.tokens).toMatchObject({ asked: 5401, refused: 3401, neverFit: 1 });
    expect(notes.join().includes('--field input=NAME --field output=NAME')).toBe(
      tokens === 'total',
    );
  },
);

test('a limit in money reads amounts, and is reported in money', async () => {
  const policy = policyOf({ spend: { rate: '$1/day', by: 'global' } }, { prices: SETTINGS.prices });
  const args = ['replay', policy, callsOf('0.75', '$0.50', '1.2e-05', '２'), '--cost', 'used'];
  expect((await jsonFrom(...args)).limits.spend.tokens).toMatchObject({
    currency: 'USD',
    asked: 3.250012,
    refused: 2.5,
    neverFit: 1,
  });
  expect((await weirgate(args)).stdout).toContain('$2.50 of $3.250012 refused');
});

test('one column is not charged as both input and output', async () => {
  const limits = { in: budget('9/day', 'input'), out: budget('9/day', 'output') };
  const flags = ['--cost', 'used', '--key', 'used'];
  expect(await weirgate(['replay', policyOf(limits), callsOf(1), ...flags])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/each of in, out .* count different things/),
  });
});
