import { text as textOf } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { brotliCompressSync, gzipSync } from 'node:zlib';

export const WORDS = ['Hé', 'llo', ' "usage":null,', ' 世界'];
export const [INPUT, OUTPUT] = [37, 11];

const sse = (events, named) =>
  events.map(
    (event) => `${named ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`,
  );

function openAi(call, { words, input, output }, choiceOf) {
  const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
  const chunk = (choices, more) => ({ id: 'c', object: 'chunk', choices, ...more });
  if (!call.stream)
    return chunk(
      [{ index: 0, message: { role: 'assistant', content: words.join('') }, text: words.join('') }],
      { usage },
    );
  const asks = call.stream_options?.include_usage;
  const events = words.map((word) =>
    chunk([{ index: 0, ...choiceOf(word) }], asks && { usage: null }),
  );
  return [...sse(asks ? [...events, chunk([], { usage })] : events), 'data: [DONE]\n\n'];
}

/** By the end of its path, what each API answers: an object, or the events of a stream. */
const APIS = {
  '/chat/completions': (call, script) =>
    openAi(call, script, (content) => ({ delta: { content } })),
  '/completions': (call, script) => openAi(call, script, (text) => ({ text })),
  '/embeddings': (_, { input }) => ({
    data: [{ embedding: [0.5, -1e-7] }],
    usage: { prompt_tokens: input, total_tokens: input },
  }),
  '/responses'(call, { words, input, output }) {
    const content = [{ type: 'output_text', text: words.join('') }];
    const response = {
      object: 'response',
      output: [{ type: 'message', content }],
      usage: {
        input_tokens: input,
        input_tokens_details: { cached_tokens: 5 },
        output_tokens: output,
      },
    };
    const deltas = words.map((delta) => ({ type: 'response.output_text.delta', delta }));
    return call.stream
      ? sse(
          [
            { type: 'response.created', response: { usage: null } },
            ...deltas,
            { type: 'response.completed', response },
          ],
          true,
        )
      : response;
  },
  '/messages'(call, { words, input, output }) {
    const usage = {
      input_tokens: input - 7,
      cache_creation_input_tokens: null,
      cache_read_input_tokens: 7,
      output_tokens: output,
    };
    if (!call.stream)
      return { type: 'message', content: [{ type: 'text', text: words.join('') }], usage };
    return sse(
      [
        { type: 'message_start', message: { content: [], usage: { ...usage, output_tokens: 1 } } },
        ...words.map((text) => ({
          type: 'content_block_delta',
          index: 0,
          delta: { type: 'text_delta', text },
        })),
        { type: 'message_delta', delta: {}, usage: { output_tokens: output - 1 } },
        {
          type: 'message_delta',
          delta: { stop_reason: 'end_turn' },
          usage: { input_tokens: null, output_tokens: output },
        },
        { type: 'message_stop' },
      ],
      true,
    );
  },
  ':generateContent': (_, script) => gemini(script, script.words.join(''), true),
  ':streamGenerateContent': (_, script) =>
    sse(script.words.map((word, i) => gemini(script, word, i === script.words.length - 1))).map(
      (event) => event.replaceAll('\n', '\r\n'),
    ),
};

function gemini({ input, output }, text, isLast) {
  const made = isLast ? { candidatesTokenCount: output - 2, thoughtsTokenCount: 2 } : {};
  return {
    candidates: [
      { content: { role: 'model', parts: [{ text }] }, finishReason: isLast ? 'STOP' : undefined },
    ],
    usageMetadata: { promptTokenCount: input - 3, toolUsePromptTokenCount: 3, ...made },
  };
}

export function answerTo(url, call, script) {
  const [, answer] = Object.entries(APIS).find(([end]) => url.split('?')[0].endsWith(end));
  return answer(call, { words: WORDS, input: INPUT, output: OUTPUT, ...script });
}

/**
 * A handler that answers as the makers' APIs do. The call's `x-script` header may set the `words`, `input`
 * and `output`, a `coding`, `bytewise` to write one byte at a time, and a `pauseMs` before event `pauseAt`.
 */
export async function provider(request, response) {
  const script = JSON.parse(request.headers['x-script'] ?? '{}');
  const answer = answerTo(request.url, JSON.parse(await textOf(request)), script);
  const isStream = Array.isArray(answer);
  let pieces = isStream ? answer : [JSON.stringify(answer)];
  response.setHeader('content-type', isStream ? 'text/event-stream' : 'application/json');
  if (script.coding) {
    response.setHeader('content-encoding', script.coding);
    pieces = [{ gzip: gzipSync, br: brotliCompressSync }[script.coding](pieces.join(''))];
  }
  if (script.bytewise)
    pieces = [...Buffer.concat(pieces.map((each) => Buffer.from(each)))].map((byte) =>
      Buffer.of(byte),
    );
  for (const [i, piece] of pieces.entries()) {
    if (i === script.pauseAt)
      await new Promise((resolve) => setTimeout(resolve, script.pauseMs).unref());
    response.write(piece);
    await nextTurn();
  }
  response.end();
}
