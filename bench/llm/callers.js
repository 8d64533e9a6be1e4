// Streams answers, and prints how long they took. Usage: callers.js PORT STREAMS EVENTS
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from '../lib/report.js';

const [port, streams, events] = process.argv.slice(2).map(Number);
const messages = [{ role: 'user', content: 'Tell me more about this. '.repeat(66) }];
const body = JSON.stringify({ model: 'bench', messages, stream: true, max_tokens: 500 });

async function stream() {
  const sentAt = performance.now();
  const headers = { 'content-type': 'application/json', 'x-events': events };
  const path = '/v1/chat/completions';
  const call = request({ host: '127.0.0.1', port, path, method: 'POST', headers }).end(body);
  const [response] = await once(call, 'response');
  let [firstMs, text] = [undefined, ''];
  response.on('data', (piece) => {
    firstMs ??= performance.now() - sentAt;
    text += piece;
  });
  await once(response, 'end');
  assert.equal(text.split('data: ').length, events + 2);
  return { firstMs, seconds: (performance.now() - sentAt) / 1000 };
}

const calls = [];
while (calls.length < streams) {
  calls.push(stream());
  await sleep(2);
}
const done = await Promise.all(calls);
console.log(
  JSON.stringify({
    firstMs: median(done.map(({ firstMs }) => firstMs)),
    seconds: median(done.map(({ seconds }) => seconds)),
  }),
);
