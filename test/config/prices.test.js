import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { loadPolicy } from '../../src/config/load.ts';
import { parseAddress } from '../../src/http/address.ts';
import { BodyScanner } from '../../src/metering/body/scanner.ts';
import { evaluateWithBody } from '../../src/policy/evaluation.ts';
import { policyFile } from '../support/files.js';

const BUDGET = 'rate: $500/month, algorithm: fixed-window';
const TABLE = {
  sample_spec: { input_cost_per_token: 0, mode: 'one of: chat, embedding' },
  'gemini/g': {
    input_cost_per_token: 1.25e-6,
    output_cost_per_token: 1e-5,
    input_cost_per_token_above_1k_tokens: 2.5e-6,
  },
  ranged: {
    tiered_pricing: [
      { range: [0, 1000], input_cost_per_token: 1e-7, output_cost_per_token: 4e-7 },
      { range: [1000, 9000], input_cost_per_token: 2e-7 },
    ],
  },
  tiered: {
    input_cost_per_token: 1e-6,
    output_cost_per_token: 2e-6,
    input_cost_per_token_priority: 5e-6,
  },
  g: { input_cost_per_token: 9e-6 },
  quick: {
    input_cost_per_token: 1e-6,
    output_cost_per_token: 0,
    provider_specific_entry: { fast: 2 },
  },
  painter: { input_cost_per_pixel: 1e-8 },
};

function load(prices, limit = BUDGET, table = JSON.stringify(TABLE, null, 2)) {
  const file = policyFile(
    `upstream: http://127.0.0.1:1\nlimits: { budget: { ${limit} } }\n${prices}`,
  );
  writeFileSync(join(dirname(file), 'prices.json'), table);
  return loadPolicy(file);
}

/** What a call with this many tokens of input, and one of output, reserves. */
async function reserved(policy, target, tokens, fields) {
  const head = policy.evaluate({
    method: 'POST',
    target,
    rawHeaders: [],
    peer: parseAddress('10.0.0.1'),
    hasBody: true,
  });
  const scanner = new BodyScanner(head.bodyNeeds, []);
  scanner.push(Buffer.from(JSON.stringify({ input: Array(tokens).fill(1), ...fields })));
  await scanner.end();
  const { charges, cause } = evaluateWithBody(head, scanner.fields);
  return cause ?? charges[0].cost;
}

test("LiteLLM's table gives the prices, and a later table outranks it", async () => {
  const policy = await load(
    'prices: [{ "*": { input: 7 } }, prices.json, { "own-*": { input: $9 }, ranged: { input: 1 } }]',
  );
  const fromFile = await load('prices: prices.json');
  expect(await reserved(policy, '/models/g:embedContent', 1000)).toBe(1250);
  expect(await reserved(policy, '/models/g:embedContent', 2000)).toBe(5000);
  expect(await reserved(fromFile, '/embeddings', 2000, { model: 'ranged' })).toBe(400);
  expect(await reserved(policy, '/embeddings', 2000, { model: 'ranged' })).toBe(2000);
  expect(await reserved(policy, '/embeddings', 10, { model: 'own-1' })).toBe(90);
  expect(await reserved(policy, '/embeddings', 10)).toBe(70);
  expect(
    await reserved(fromFile, '/responses', 998, {
      model: 'tiered',
      service_tier: 'priority',
      max_output_tokens: 1,
    }),
  ).toBeGreaterThan(4990);
  expect(
    await reserved(fromFile, '/messages', 998, { model: 'quick', speed: 'fast' }),
  ).toBeGreaterThan(1996);
  expect(
    await reserved(fromFile, '/publishers/google/models/g:embedContent', 10, { model: 'models/g' }),
  ).toBe(90);
  const gemini = await load('prices: { "*": { input: 1 }, gemini-2: { input: 9 } }');
  expect(await reserved(gemini, '/embeddings', 10, { model: 'models/gemini-2' })).toBe(90);
  expect(await reserved(fromFile, '/embeddings', 10, { model: 'painter' })).toMatch(
    /"painter" has no price/,
  );
});

const entry = (price) =>
  `{\n"a": {\n"input_cost_per_token": 1e-6 },\n"b": {\n"input_cost_per_token": ${price} } }`;

test.each([
  [/:5: .*input.* cannot be negative/, 'prices:\n  m:\n    input: -1'],
  [/:4: .*one token.* 1\.25/, 'prices:\n  m: { input: 0.00000125 }'],
  [/one token.* 15/, 'prices: { m: { input: 3, output: 1.5e-5 } }'],
  [/with a point for decimals/, 'prices: { m: { input: "1,25" } }'],
  [/input.* is required/, 'prices: { m: { output: 1 } }'],
  [/two letter cases/, 'prices: { m: { input: 1 }, M: { input: 2 } }'],
  [/needs prices/, ''],
  [/tokens.* cannot go with a rate in money/, 'prices: prices.json', `${BUDGET}, tokens: output`],
  [/cached.* needs tokens/, 'prices: prices.json', `${BUDGET}, cached: false`],
  [/must be in dollars/, 'prices: prices.json', 'rate: €5/h'],
  [/line 5 of that file: .* of b cannot be negative/, 'prices: prices.json', BUDGET, entry(-1e-6)],
  [/line 5 of that file: .* a million tokens/, 'prices: prices.json', BUDGET, entry(1.25)],
  [/not JSON, at line 5/, 'prices: prices.json', BUDGET, entry('1,,')],
  [/not in LiteLLM's format/, 'prices: prices.json', BUDGET, '{"m":{"input":1}}'],
])('a mistake is reported as %s', async (message, ...policy) => {
  await expect(load(...policy)).rejects.toThrow(message);
});
