// Runs the set-ups of docs/guides/connect-llm-clients.md as they are written, and reads what they were charged.
import { networkInterfaces } from 'node:os';
import { delimiter, join } from 'node:path';
import Anthropic from '@anthropic-ai/sdk';
import { BedrockRuntime } from '@aws-sdk/client-bedrock-runtime';
import { GoogleGenAI } from '@google/genai';
import { NodeHttpHandler } from '@smithy/node-http-handler';
import { Ollama } from 'ollama';
import OpenAI, { AzureOpenAI } from 'openai';
import { expect } from 'vitest';
import { parse, stringify } from 'yaml';
import { bearing, consumer } from '../../support/callers.js';
import { examples } from '../../support/docs.js';
import { policyFile, readProjectFile, tempFolder } from '../../support/files.js';
import { call } from '../../support/http.js';
import { samplesOf } from '../../support/metrics.js';
import { spawnFile, start } from '../../support/processes.js';

if (Object.keys(networkInterfaces()).join() !== 'lo')
  throw new Error('These tests run only on a network with just loopback: use `npm run test:llm`.');

export const GATEWAY = 'http://127.0.0.1:8080';
export const CALLER_KEY = 'key-ann';
export const PROVIDER_KEY = 'dummy-provider-key';

/** Dollars for a million tokens. They are whole, so that a cost in millionths needs no rounding. */
export const PRICE = { input: 3, cachedInput: 1, cacheWrite: 4, output: 15 };

export const DOCS_POLICY = parse(
  examples('yaml').find(({ name }) => name === 'docs-guides-budget-an-llm-md-0').code,
);

/** The two blocks under a heading: the policy's keys, and what the caller runs. */
function setupOf(heading) {
  const section = readProjectFile('docs/guides/connect-llm-clients.md')
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  const [policy, caller] = [...section.matchAll(/^```\w+\n(.*?)^```/gms)].map(([, code]) => code);
  return { policy, caller };
}

/** The real command, with a stand-in's URL in place of a hosted provider's. */
export async function startSetup(heading, standIn, changes) {
  const written = setupOf(heading).policy;
  const policy = {
    ...DOCS_POLICY,
    ...parse(standIn ? written.replace(/https:\S+/, standIn.url) : written),
    admin: '127.0.0.1:0',
    decisionLog: 'all',
    consumers: consumer('ann', { tenant: 'search' }),
    prices: { '*': PRICE },
    ...changes,
  };
  const secrets = [...written.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, PROVIDER_KEY]);
  return spawnFile(policyFile(stringify(policy)), { env: Object.fromEntries(secrets) });
}

/** The SDK clients that a set-up makes, by the names that it gives them. */
export function clientsOf(heading) {
  const { caller } = setupOf(heading);
  const scope = {
    Anthropic,
    AzureOpenAI,
    BedrockRuntime,
    GoogleGenAI,
    NodeHttpHandler,
    Ollama,
    OpenAI,
  };
  const make = new Function(
    'process',
    ...Object.keys(scope),
    `${caller} return { ${caller.match(/(?<=^const )\w+/gm)} };`,
  );
  return make({ env: { WEIRGATE_KEY: CALLER_KEY } }, ...Object.values(scope));
}

/** Starts a program in an empty home folder, with none of this user's keys or settings. */
export function startAfresh(command, args, env) {
  const home = tempFolder();
  const PATH = [join(import.meta.dirname, 'node_modules/.bin'), process.env.PATH].join(delimiter);
  const settings = Object.entries({ HOME: home, PATH, ...env }).map((pair) => pair.join('='));
  return start('env', ['-i', ...settings, command, ...args], { cwd: home });
}

/** Runs a coding agent's set-up, with `context` on its standard input. */
export async function runAgent(heading, context = '') {
  const agent = startAfresh('sh', ['-c', setupOf(heading).caller], { WEIRGATE_KEY: CALLER_KEY });
  agent.child.stdin.end(context);
  return { code: await agent.exit, output: `${agent.lines.join('\n')}\n${agent.stderr}` };
}

/** The pace's tokens by their basis, and the millionths that have left the budget. */
async function chargesOf({ admin }) {
  const samples = Object.entries(samplesOf((await call(admin, '/metrics')).text));
  const tokens = (basis) =>
    samples.find(([name]) => name === `weirgate_tokens_total{limit="pace",basis="${basis}"}`)?.[1];
  const { budget } = (await call(GATEWAY, '/quota', bearing(CALLER_KEY))).json().limits;
  return {
    reported: tokens('reported') ?? 0,
    guessed: (tokens('estimated') ?? 0) + (tokens('reserved') ?? 0),
    millionths: Math.round((budget.capacity - budget.remaining) * 1e6),
  };
}

/** Expects exactly these usages to be all that was charged. Each has the keys of `PRICE`, which do not overlap. */
export async function expectCharged(gateway, usages, message) {
  const total = (weightOf) =>
    usages.flatMap(Object.entries).reduce((sum, [kind, count]) => sum + count * weightOf(kind), 0);
  const isPaced = (kind) => kind !== 'cachedInput' || DOCS_POLICY.limits.pace.cached !== false;
  await expect
    .poll(() => chargesOf(gateway), { message, timeout: 5000 })
    .toEqual({
      reported: total((kind) => Number(isPaced(kind))),
      guessed: 0,
      millionths: total((kind) => PRICE[kind]),
    });
}

export async function eventsOf(stream) {
  const events = [];
  for await (const event of await stream) events.push(event);
  return events;
}
