import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A real server, which by default answers `ok` once it has read the request. */
export async function startUpstream(
  handler = (req, res) => req.resume().on('end', () => res.end('ok')),
  tls,
) {
  const requests = [];
  const sockets = new Set();
  const options = { maxHeaderSize: 100_000, ...tls };
  const server = (tls ? https : http).createServer(options, (request, response) => {
    requests.push(request);
    handler(request, response);
  });
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(stop);
  const { port } = server.address();
  return {
    server,
    requests,
    sockets,
    stop,
    port,
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`,
  };
}

/** Begins a request whose path is sent exactly as given. */
export function open(url, path = '/', options = {}) {
  const client = url.startsWith('https') ? https : http;
  return client.request(url, { agent: false, path, ...options }).on('error', () => {});
}

export async function call(url, path = '/', { body, ...options } = {}) {
  const [response] = await once(open(url, path, options).end(body), 'response');
  const bytes = await buffer(response);
  const { statusCode: status, statusMessage, headers, trailers } = response;
  const text = bytes.toString();
  return { status, statusMessage, headers, trailers, bytes, text, json: () => JSON.parse(text) };
}

/** The statuses of some calls, made in turn. Each is a path, or options with a path. */
export async function statusesOf(url, ...calls) {
  const statuses = [];
  for (const each of calls) {
    const { path, ...options } = typeof each === 'string' ? { path: each } : each;
    statuses.push((await call(url, path, options)).status);
  }
  return statuses;
}

export function rawSocket(url, options) {
  const port = Number(new URL(url).port);
  const socket = connect({ port, host: '127.0.0.1', ...options }).setEncoding('latin1');
  socket.received = '';
  socket
    .on('error', () => {})
    .on('data', (text) => {
      socket.received += text;
    });
  socket.ended = new Promise((resolve) => socket.on('close', () => resolve(socket.received)));
  onTestFinished(() => socket.destroy());
  return socket;
}

/** Sends bytes as they are, and gives all that comes back before the connection closes. */
export function sendRaw(url, text) {
  const socket = rawSocket(url);
  socket.write(text, 'latin1');
  return socket.ended;
}
