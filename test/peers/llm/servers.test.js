import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { as } from '../../support/callers.js';
import { tempFolder } from '../../support/files.js';
import { call } from '../../support/http.js';
import { clientsOf, eventsOf, expectCharged, GATEWAY, startAfresh, startSetup } from './setups.js';

const SLOW = { timeout: 240_000 };
const model = 'smol';
const prompt = 'Once upon a time there was';
const messages = [{ role: 'user', content: 'Tell me a story.' }];

const untilUp = (url, path) => expect.poll(async () => (await call(url, path)).status).toBe(200);

/** Starts Ollama and imports the model. Gives the GGUF file that it makes, which llama.cpp reads too. */
async function startOllama() {
  const folder = tempFolder({ Modelfile: `FROM ${resolve(process.env.LLM_MODEL)}` });
  startAfresh('ollama', ['serve'], { OLLAMA_MODELS: folder });
  await untilUp('http://127.0.0.1:11434', '/');
  const creation = startAfresh('ollama', ['create', model, '-f', join(folder, 'Modelfile')]);
  expect(await creation.exit, creation.stderr).toBe(0);
  const manifest = join(folder, 'manifests/registry.ollama.ai/library', model, 'latest');
  const { layers } = JSON.parse(readFileSync(manifest, 'utf8'));
  const { digest } = layers.find(({ mediaType }) => mediaType.endsWith('.model'));
  return join(folder, 'blobs', digest.replace(':', '-'));
}

async function startLlamaCpp() {
  const flags = '--port 8081 -c 1024 -np 2 -t 1 --chat-template chatml --embedding --pooling mean';
  startAfresh('llama-server', ['-m', await startOllama(), ...flags.split(' ')]);
  await untilUp('http://127.0.0.1:8081', '/health');
}

const split = (allInput, cachedInput = 0, output = 0) => ({
  input: allInput - cachedInput,
  cachedInput,
  output,
});
const ofChat = ({ usage }) =>
  split(usage.prompt_tokens, usage.prompt_tokens_details?.cached_tokens, usage.completion_tokens);
const ofResponse = ({ usage }) =>
  split(usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens);
const ofMessage = ({ usage }) => ({
  input: usage.input_tokens,
  cachedInput: usage.cache_read_input_tokens ?? 0,
  output: usage.output_tokens,
});
const ofOllama = (answer) => split(answer.prompt_eval_count, 0, answer.eval_count);
const ofTimings = ({ timings }) => ({
  input: timings.prompt_n,
  cachedInput: timings.cache_n,
  output: timings.predicted_n,
});
const lastOf = async (stream) => (await eventsOf(stream)).at(-1);

/** The calls that both servers take from OpenAI's and Anthropic's SDKs. Each gives its usage. */
function commonCalls({ openai, anthropic }) {
  const chat = { model, messages, max_tokens: 4 };
  const completion = { model, prompt, max_tokens: 4 };
  const response = { model, input: prompt, max_output_tokens: 4 };
  const streamed = { stream: true, stream_options: { include_usage: true } };
  return [
    () => openai.chat.completions.create(chat).then(ofChat),
    () => lastOf(openai.chat.completions.create({ ...chat, ...streamed })).then(ofChat),
    () => openai.completions.create(completion).then(ofChat),
    () => lastOf(openai.completions.create({ ...completion, ...streamed })).then(ofChat),
    () => openai.responses.create(response).then(ofResponse),
    async () =>
      ofResponse((await lastOf(openai.responses.create({ ...response, stream: true }))).response),
    () => openai.embeddings.create({ model, input: [prompt, 'Hello'] }).then(ofChat),
    () => anthropic.messages.create(chat).then(ofMessage),
    () => anthropic.messages.stream(chat).finalMessage().then(ofMessage),
  ];
}

async function expectEachCharged(gateway, calls) {
  const usages = [];
  for (const send of calls) {
    const reported = [await send()].flat();
    for (const { input } of reported) expect(input, String(send)).toBeGreaterThan(0);
    usages.push(...reported);
    await expectCharged(gateway, usages, String(send));
  }
}

async function post(path, body, headers) {
  const answer = await call(GATEWAY, path, {
    method: 'POST',
    headers: { ...as('ann').headers, 'content-type': 'application/json', ...headers },
    body: JSON.stringify({ model, ...body }),
  });
  expect(answer.status, answer.text).toBe(200);
  return body.stream ? answer.text.match(/(?<=^data: )\{.*/gm).map(JSON.parse) : answer.json();
}

test('Ollama is charged what it reports', SLOW, async () => {
  await startOllama();
  const gateway = await startSetup('Ollama');
  const { ollama, ...clients } = clientsOf('Ollama');

  expect((await ollama.list()).models).toHaveLength(1);
  expect((await ollama.show({ model })).details.family).toBe('llama');
  expect((await ollama.chat({ model, messages: [] })).done_reason).toBe('load');
  await expectCharged(gateway, [], 'calls that do no work');

  const chat = { model, messages, options: { num_predict: 4 } };
  const generation = { model, prompt, options: { num_predict: 4 } };
  const unasked = { model, messages, max_tokens: 4, temperature: 0 };
  await expectEachCharged(gateway, [
    () => ollama.chat(chat).then(ofOllama),
    () => lastOf(ollama.chat({ ...chat, stream: true })).then(ofOllama),
    () => ollama.generate(generation).then(ofOllama),
    () => lastOf(ollama.generate({ ...generation, stream: true })).then(ofOllama),
    () => ollama.embed({ model, input: [prompt, 'Hello'] }).then(ofOllama),
    () => post('/api/chat', { ...chat, stream: false }, { host: 'llm.example.com' }).then(ofOllama),
    ...commonCalls(clients),
    // A stream that does not ask for its usage has none, so its unstreamed twin supplies it.
    async () => {
      const events = await post('/v1/chat/completions', { ...unasked, stream: true });
      expect(events.filter(({ usage }) => usage)).toEqual([]);
      return Array(2).fill(ofChat(await post('/v1/chat/completions', unasked)));
    },
  ]);
});

test('llama.cpp is charged what it reports', SLOW, async () => {
  await startLlamaCpp();
  const gateway = await startSetup('llama.cpp');
  const clients = clientsOf('llama.cpp');

  expect((await post('/tokenize', { content: prompt })).tokens).not.toEqual([]);
  expect((await post('/apply-template', { messages })).prompt).toContain(messages[0].content);
  await clients.anthropic.messages.countTokens({ model, messages });
  await expectCharged(gateway, [], 'calls that do no work');

  const timed = async (path, body) =>
    [await post(path, { n_predict: 4, ...body })]
      .flat()
      .filter(({ timings }) => timings)
      .map(ofTimings);
  const prompts = [prompt, 'Hello there'];
  await expectEachCharged(gateway, [
    ...commonCalls(clients),
    () => post('/completion', { prompt, n_predict: 4 }).then(ofTimings),
    () => post('/completions', { prompt, n_predict: 4, max_tokens: 1 }).then(ofTimings),
    () => timed('/completion', { prompt, stream: true }),
    () => timed('/completions', { prompt, stream: true }),
    () => timed('/completion', { prompt: prompts }),
    () => timed('/completion', { prompt: prompts, stream: true }),
    () => timed('/completion', { prompt, n_cmpl: 2 }),
    // These do not ask for usage, and must still get `timings`.
    () => timed('/v1/chat/completions', { messages, stream: true }),
    () => timed('/v1/completions', { prompt, stream: true }),
    () => timed('/v1/completions', { prompt: prompts, stream: true }),
    () => timed('/v1/chat/completions', { messages, n: 2, stream: true }),
  ]);
});
