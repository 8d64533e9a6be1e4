// Usage: callers.js PORT SECONDS. Plays Envoy's side of 256 requests at a time, from 100,000 addresses, and prints how many ended.
// It writes frames itself, because h2load cannot wait for one reply before it sends the next message.
import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { PROCESS } from '../../dist/fronts/ext-proc/protocol.js';
import { framed } from '../../dist/transport/grpc/messages.js';
import { requestHeaders, responseHeaders } from '../../test/fronts/ext-proc/messages.js';
import { ORDINARY_HEADERS } from '../lib/wrk.js';

const [port, seconds] = process.argv.slice(2).map(Number);
const [CONNECTIONS, STREAMS, KEYS] = [4, 64, 100_000];
const [DATA, HEADERS, RESET, SETTINGS, WINDOW] = [0, 1, 3, 4, 8];
const [END_STREAM, END_HEADERS] = [1, 4];

const headers = {
  ...Object.fromEntries(ORDINARY_HEADERS.map((line) => line.toLowerCase().split(': '))),
  ...{ ':path': '/search?q=weir', ':scheme': 'http', 'x-forwarded-proto': 'http' },
  'x-request-id': crypto.randomUUID(),
};
const requests = Array.from({ length: KEYS }, (_, i) => {
  const ip = `10.${i >> 16}.${(i >> 8) & 255}.${i & 255}`;
  const own = { 'x-forwarded-for': ip, 'x-envoy-external-address': ip };
  return framed(requestHeaders({ ...headers, ...own }, true, `${ip}:5000`));
});
const response = framed(
  responseHeaders({
    ...{ server: 'nginx', date: new Date().toUTCString(), 'x-envoy-upstream-service-time': '1' },
    ...{ 'content-type': 'application/json', 'content-length': '100' },
  }),
);

// The first call puts its headers in HPACK's table, and the rest name them there, as Envoy's do.
const CALL = [':method', 'POST', ':scheme', 'http', ':path', PROCESS, ':authority', 'weirgate'];
CALL.push('content-type', 'application/grpc', 'te', 'trailers');
const spelledOut = Buffer.concat(
  CALL.map((text, i) => Buffer.from([...(i % 2 ? [] : [0x40]), text.length, ...Buffer.from(text)])),
);
const indexed = Buffer.from(
  Array.from({ length: CALL.length / 2 }, (_, i) => 0x80 + 61 + CALL.length / 2 - i),
);
const [NOTHING, MORE_ROOM] = [Buffer.alloc(0), Buffer.of(0x70, 0, 0, 0)];

let ended = 0;

function play() {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  const replies = new Map();
  let [unread, unsent, nextId] = [NOTHING, [Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n')], 1];
  function send(type, flags, id, payload) {
    const head = Buffer.allocUnsafe(9);
    head.writeUInt32BE((payload.length << 8) | type);
    head[4] = flags;
    head.writeUInt32BE(id, 5);
    unsent.push(head, payload);
  }
  function begin() {
    send(HEADERS, END_HEADERS, nextId, nextId === 1 ? spelledOut : indexed);
    send(DATA, 0, nextId, requests[Math.floor(Math.random() * KEYS)]);
    replies.set(nextId, 0);
    nextId += 2;
  }
  function onFrame(type, flags, id, payload) {
    assert.ok(type !== RESET || !replies.has(id));
    if (type === SETTINGS && flags === 0) send(SETTINGS, 1, 0, NOTHING);
    if (type === DATA) replies.set(id, replies.get(id) + 1);
    if (type === DATA && replies.get(id) === 1) send(DATA, 0, id, response);
    else if (type === DATA) assert.ok(payload.includes('x-ratelimit-remaining'));
    if (type !== HEADERS || !(flags & END_STREAM)) return;
    assert.equal(replies.get(id), 2);
    replies.delete(id);
    ended++;
    begin();
  }
  const flush = () => socket.write(Buffer.concat(unsent.splice(0)));
  socket.on('data', (bytes) => {
    unread = unread.length ? Buffer.concat([unread, bytes]) : bytes;
    let at = 0;
    for (let end; at + 9 <= unread.length; at = end) {
      end = at + 9 + unread.readUIntBE(at, 3);
      if (end > unread.length) break;
      onFrame(
        unread[at + 3],
        unread[at + 4],
        unread.readUInt32BE(at + 5),
        unread.subarray(at + 9, end),
      );
    }
    unread = unread.subarray(at);
    flush();
  });
  send(SETTINGS, 0, 0, NOTHING);
  send(WINDOW, 0, 0, MORE_ROOM);
  for (let i = 0; i < STREAMS; i++) begin();
  flush();
}

for (let i = 0; i < CONNECTIONS; i++) play();
setTimeout(() => {
  ended = 0;
  setTimeout(() => process.stdout.write(`${ended}`, process.exit), seconds * 1000);
}, seconds * 1000);
