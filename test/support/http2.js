import { once } from 'node:events';
import http2 from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A real server of HTTP/2 alone. Its handler gets Node's usual request and response. */
export async function startHttp2Upstream(
  handler = (req, res) => req.resume().on('end', () => res.end('ok')),
  options = {},
) {
  const [requests, sessions] = [[], []];
  const server = (options.cert ? http2.createSecureServer : http2.createServer)(
    options,
    (request, response) => {
      requests.push(request);
      handler(request, response);
    },
  );
  server.on('session', (session) => sessions.push(session.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close();
    for (const session of sessions) session.destroy();
  };
  onTestFinished(stop);
  const { port } = server.address();
  return {
    server,
    requests,
    sessions,
    stop,
    port,
    url: `${options.cert ? 'https' : 'http'}://127.0.0.1:${port}`,
  };
}

/** One connection of HTTP/2, which closes with the test. */
export function connectHttp2(url, options) {
  const session = http2.connect(url, options).on('error', () => {});
  onTestFinished(() => session.destroy());
  const open = (path, { method = 'GET', headers, ...more } = {}) =>
    session.request({ ':path': path, ':method': method, ...headers }, more).on('error', () => {});
  return {
    session,
    open,
    call: (path = '/', { body, ...options } = {}) =>
      answerOf(open(path, { ...options, endStream: body === undefined }), body),
  };
}

/** As `call` in http.js gives it. */
export async function answerOf(stream, body) {
  if (body !== undefined) stream.end(body);
  let trailers = {};
  stream.on('trailers', (sent) => {
    trailers = sent;
  });
  const [headers] = await once(stream, 'response');
  const bytes = await buffer(stream);
  const text = bytes.toString();
  return {
    status: headers[':status'],
    headers,
    trailers,
    bytes,
    text,
    json: () => JSON.parse(text),
  };
}
