// Answers for the hosted providers, with all that real clients need of an answer.
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { EventStreamCodec } from '@smithy/core/event-streams';
import { startUpstream } from '../../support/http.js';

export const ANSWER = 'Hello from the stand-in. ';
export const USAGE = { input: 900, cachedInput: 5000, output: 70 };
const ALL_INPUT = USAGE.input + USAGE.cachedInput;
/** Only Anthropic's and Bedrock's answers report writes to the cache. */
export const USAGE_WITH_WRITES = { ...USAGE, cacheWrite: 300 };

const sse = (events) => ({
  type: 'text/event-stream',
  pieces: events.map(
    (event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`,
  ),
});
const whole = (answer) => ({ type: 'application/json', pieces: [JSON.stringify(answer)] });

function messages({ model, stream }, texts, output) {
  const usage = {
    input_tokens: USAGE.input,
    cache_read_input_tokens: USAGE.cachedInput,
    cache_creation_input_tokens: USAGE_WITH_WRITES.cacheWrite,
    output_tokens: output,
  };
  const message = { id: 'msg_1', type: 'message', role: 'assistant', model, content: [] };
  const end = { stop_reason: 'end_turn' };
  if (!stream)
    return whole({ ...message, ...end, content: [{ type: 'text', text: texts.join('') }], usage });
  return sse([
    { type: 'message_start', message: { ...message, usage: { ...usage, output_tokens: 1 } } },
    { type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } },
    ...texts.map((text) => ({
      type: 'content_block_delta',
      index: 0,
      delta: { type: 'text_delta', text },
    })),
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: end, usage: { output_tokens: output } },
    { type: 'message_stop' },
  ]);
}

function responses(_, texts, output) {
  const content = [{ type: 'output_text', text: texts.join('') }];
  const item = { id: 'msg_1', type: 'message', role: 'assistant', content };
  const usage = {
    input_tokens: ALL_INPUT,
    input_tokens_details: { cached_tokens: USAGE.cachedInput },
    output_tokens: output,
    total_tokens: ALL_INPUT + output,
  };
  return sse([
    { type: 'response.created', response: { id: 'resp_1', usage: null } },
    { type: 'response.output_item.added', item: { ...item, content: [] } },
    ...texts.map((delta) => ({ type: 'response.output_text.delta', delta })),
    { type: 'response.output_item.done', item },
    { type: 'response.completed', response: { id: 'resp_1', usage } },
  ]);
}

function chat({ stream, stream_options, data_sources }, [content]) {
  const usage = {
    prompt_tokens: ALL_INPUT,
    prompt_tokens_details: { cached_tokens: USAGE.cachedInput },
    completion_tokens: USAGE.output,
  };
  if (data_sources && stream_options) {
    const message = 'Validation error at #/stream_options: Extra inputs are not permitted';
    return { status: 400, ...whole({ error: { code: 400, message } }) };
  }
  if (!stream) return whole({ choices: [{ index: 0, message: { content } }], usage });
  const last = stream_options?.include_usage ? [{ choices: [], usage }] : [];
  const { type, pieces } = sse([{ choices: [{ index: 0, delta: { content } }] }, ...last]);
  return { type, pieces: [...pieces, 'data: [DONE]\n\n'] };
}

const generated = (text) => ({
  candidates: [{ content: { role: 'model', parts: [{ text }] }, finishReason: 'STOP' }],
  usageMetadata: {
    promptTokenCount: ALL_INPUT,
    cachedContentTokenCount: USAGE.cachedInput,
    candidatesTokenCount: USAGE.output,
  },
});

function interactions({ stream }, [text]) {
  const usage = {
    total_input_tokens: ALL_INPUT,
    total_cached_tokens: USAGE.cachedInput,
    total_output_tokens: USAGE.output - 20,
    total_thought_tokens: 20,
  };
  const interaction = { id: 'i1', status: 'completed', usage };
  const steps = [{ type: 'model_output', content: [{ type: 'text', text }] }];
  if (!stream) return whole({ ...interaction, steps });
  return sse([
    { event_type: 'step.delta', index: 0, delta: { type: 'text', text } },
    { event_type: 'interaction.completed', interaction },
  ]);
}

const BEDROCK_USAGE = {
  inputTokens: USAGE.input,
  cacheReadInputTokens: USAGE.cachedInput,
  cacheWriteInputTokens: USAGE_WITH_WRITES.cacheWrite,
  outputTokens: USAGE.output,
};

function converseStream(_, [text]) {
  const codec = new EventStreamCodec((bytes) => Buffer.from(bytes).toString(), Buffer.from);
  const events = {
    messageStart: { role: 'assistant' },
    contentBlockDelta: { contentBlockIndex: 0, delta: { text } },
    messageStop: { stopReason: 'end_turn' },
    metadata: { usage: BEDROCK_USAGE },
  };
  const pieces = Object.entries(events).map(([name, event]) =>
    codec.encode({
      headers: {
        ':message-type': { type: 'string', value: 'event' },
        ':event-type': { type: 'string', value: name },
        ':content-type': { type: 'string', value: 'application/json' },
      },
      body: Buffer.from(JSON.stringify(event)),
    }),
  );
  return { type: 'application/vnd.amazon.eventstream', pieces };
}

const APIS = {
  '/messages': messages,
  '/responses': responses,
  '/chat/completions': chat,
  ':generateContent': (_, [text]) => whole(generated(text)),
  ':streamGenerateContent': (_, [text]) => sse([generated(text)]),
  '/interactions': interactions,
  '/converse': (_, [text]) =>
    whole({ output: { message: { content: [{ text }] } }, usage: BEDROCK_USAGE }),
  '/converse-stream': converseStream,
};

/** Holds its answers until `together` calls are in flight. Agents are sent `texts`, and told that those were `output` tokens. */
export async function startStandIn({ together = 1, texts = [ANSWER], output = USAGE.output } = {}) {
  const calls = [];
  const standIn = await startUpstream(async (request, response) => {
    const path = request.url.split('?')[0];
    const api = Object.keys(APIS).find((end) => path.endsWith(end));
    if (!api) return response.writeHead(404).end();
    const call = await json(request);
    calls.push(call);
    while (calls.length < together && !response.destroyed) await sleep(20);
    const { status = 200, type, pieces } = APIS[api](call, texts, output);
    response.writeHead(status, { 'content-type': type });
    for (const piece of pieces) {
      if (response.destroyed) return;
      response.write(piece);
      await sleep(1);
    }
    return response.end();
  });
  return { ...standIn, calls };
}
