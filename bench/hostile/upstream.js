// Usage: upstream.js PORT. Like most servers, it works on when a caller leaves.
import { createServer } from 'node:http';

const most = { '/jobs': 0, '/v1/responses': 0 };
const working = { ...most };
const usage = { input_tokens: 5, output_tokens: 5 };
const event = (type, response) => `data: ${JSON.stringify({ type, response })}\n\n`;

createServer({ maxHeaderSize: 100_000 }, (request, response) => {
  const { url } = request;
  request.resume().on('end', () => {
    if (!(url in most)) return response.end(url === '/most' ? JSON.stringify(most) : 'ok');
    most[url] = Math.max(most[url], ++working[url]);
    if (url !== '/jobs')
      response.setHeader('content-type', 'text/event-stream').write(event('response.created'));
    return setTimeout(() => {
      working[url]--;
      response.end(event('response.completed', { usage }));
    }, 1000);
  });
}).listen(Number(process.argv[2]), '127.0.0.1');
