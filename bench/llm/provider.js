// A model that streams `x-events` words, one every 50 ms. Usage: provider.js PORT
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const event = (choices, usage) =>
  `data: ${JSON.stringify({ id: 'chatcmpl-0123456789abcdef', object: 'chat.completion.chunk', created: 1, model: 'bench', choices, usage })}\n\n`;
const wordOf = (usage) =>
  event([{ index: 0, delta: { content: ' word' }, logprobs: null, finish_reason: null }], usage);
const [WORD, WORD_BEFORE_USAGE] = [wordOf(undefined), wordOf(null)];

createServer(async (request, response) => {
  const asks = (await json(request)).stream_options?.include_usage;
  const count = Number(request.headers['x-events']);
  let sent = 0;
  response.setHeader('content-type', 'text/event-stream');
  const timer = setInterval(send, 50);
  send();

  function send() {
    response.write(asks ? WORD_BEFORE_USAGE : WORD);
    if (++sent < count) return;
    clearInterval(timer);
    const usage = { prompt_tokens: 400, completion_tokens: count, total_tokens: 400 + count };
    response.end(`${asks ? event([], usage) : ''}data: [DONE]\n\n`);
  }
}).listen({ port: Number(process.argv[2]), host: '127.0.0.1', backlog: 2048 });
