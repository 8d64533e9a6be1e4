// Seeded. FUZZ_ROUNDS makes the run longer.

import { once } from 'node:events';
import { createServer, METHODS, request } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { NOWHERE } from '../../src/http/address.ts';
import { mayHaveBody } from '../../src/http/fields.ts';
import { MalformedMessage, parseRequest, parseResponse } from '../../src/transport/http1/parser.ts';
import { MessageReader } from '../../src/transport/http1/reader.ts';
import { sentRequestOf } from '../../src/transport/sent-request.ts';
import { startGateway } from '../support/gateway.js';
import { call } from '../support/http.js';
import { seededDraws } from '../support/random.js';

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 4000);
const LONG = { timeout: 60_000 + 5 * ROUNDS };

const CHUNKS = '3;a=b;c="d\\"e"\r\nabc\r\n0A\r\n0123456789\r\n0\r\nX-Sum: 1\r\n\r\n';
const REQUESTS = [
  'GET /a?b=c HTTP/1.1\r\nHost: a\r\nAccept:  */* \r\nX-Empty:\r\n\r\n',
  'POST /b HTTP/1.1\r\nhost: a:80\r\nContent-Length: 19\r\n\r\nGET /x HTTP/1.1\r\n\r\n',
  `PUT /c HTTP/1.1\r\nhost: a\r\nTransfer-Encoding: chunked\r\n\r\n${CHUNKS}`,
  '\r\nHEAD http://a/d HTTP/1.0\r\nConnection: keep-alive\r\n\r\n',
  'DELETE /e HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: 0\r\n\r\n',
];
const RESPONSES = [
  'HTTP/1.1 200 OK\r\nContent-Length: 5\r\nA: b\r\n\r\nhello',
  `HTTP/1.1 404 Not Found\r\ntransfer-encoding: chunked\r\n\r\n${CHUNKS}`,
  'HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2 ; a\t= b ;c = "d ;"\r\nxy\r\n0\r\n\r\n',
  'HTTP/1.1 103 Early Hints\r\nlink: a\r\n\r\nHTTP/1.1 304 \r\ncontent-length: 3\r\n\r\n',
  'HTTP/1.0 200\r\nSet-Cookie: a\r\nSet-Cookie: \xe9\r\n\r\nto the end',
];
const SPLINTERS = [
  ...[
    '\r',
    '\n',
    '\r\n',
    '\r\n\r\n',
    ' ',
    '\t',
    ':',
    ',',
    ';',
    '"',
    '\0',
    '\x0b',
    '\xa0',
    '0',
    '-',
    '+',
    '0x',
  ],
  ...['Content-Length: 3\r\n', 'Transfer-Encoding: chunked\r\n', 'chunked', 'identity', ' close'],
];

function mangled(text, random) {
  let result = text;
  for (let edits = random(3); edits > 0; edits--) {
    const lineStart = result.indexOf('\n', random(result.length)) + 1;
    const at = [random(result.length), lineStart, Math.max(0, lineStart - 2)][random(3)];
    const added = [SPLINTERS[random(SPLINTERS.length)], String.fromCharCode(random(256)), ''][
      random(3)
    ];
    result = result.slice(0, at) + added + result.slice(at + random(3));
  }
  return result;
}

const pick = (list, random) => list[random(list.length)];

/** The whole messages in some pieces. `begin` gives a message and its framing, or nothing to stop. */
function readAll(pieces, begin) {
  const [reader, messages] = [new MessageReader(), []];
  let message;
  try {
    for (const piece of pieces) {
      reader.add(Buffer.from(piece, 'latin1'));
      for (;;) {
        if (message === undefined) {
          const text = reader.readHead();
          if (text === undefined) break;
          message = begin(text);
          if (message === undefined) return messages;
          reader.expectBody(message.framing);
        }
        message.seen.body += reader.readBody().toString('latin1');
        if (reader.isInBody) break;
        messages.push({ ...message.seen, trailers: reader.trailers?.rawHeaders ?? [] });
        if (message.isLast) return messages;
        message = undefined;
      }
    }
  } catch (error) {
    if (!(error instanceof MalformedMessage)) throw error;
  }
  return reader.isEndless ? [...messages, { ...message.seen, trailers: [] }] : messages;
}

const ourRequests = (pieces) =>
  readAll(pieces, (text) => {
    const head = parseRequest(text);
    const { method, url, fields, keepsAlive } = head;
    if (sentRequestOf(head, NOWHERE).fault || !METHODS.includes(method)) return undefined;
    const seen = { method, url, headers: fields.rawHeaders, body: '' };
    return { seen, framing: fields.framing ?? 0, isLast: !keepsAlive };
  });

const ourResponse = (pieces) =>
  readAll(pieces, (text) => {
    const { status, fields } = parseResponse(text);
    if (status === 101) return undefined;
    const framing = mayHaveBody('GET', status) ? (fields.framing ?? Number.POSITIVE_INFINITY) : 0;
    return {
      seen: { status, headers: fields.rawHeaders, body: '' },
      framing,
      isLast: status >= 200,
    };
  }).filter(({ status }) => status >= 200);

const pipeOf = () => new Duplex({ read() {}, write: (_, __, done) => done() });

function record(message, seen, messages) {
  let body = '';
  message.setEncoding('latin1').on('error', () => {});
  message.on('data', (text) => {
    body += text;
  });
  message.on('end', () =>
    messages.push({ ...seen, headers: message.rawHeaders, body, trailers: message.rawTrailers }),
  );
}

const nodeServer = createServer().on('clientError', () => {});

async function nodeRequests(text) {
  const [socket, messages] = [pipeOf(), []];
  const listener = (message) =>
    record(message, { method: message.method, url: message.url }, messages);
  nodeServer.on('request', listener).emit('connection', socket);
  socket.push(text, 'latin1');
  await nextTurn();
  nodeServer.off('request', listener);
  socket.destroy();
  return messages;
}

/** RFC 9112 allows blanks before and after the `;` and `=` of a chunk's extensions, and Node does not. */
const withoutBlanksInExtensions = (text) =>
  text.replace(/(?<=\r\n)[\da-f]+[\t ]*;[^\r]*/gi, (line) =>
    line.replace(/("(?:[^"\\]|\\.)*")|[\t ]*([;=])[\t ]*/g, '$1$2'),
  );

async function nodeResponse(sent) {
  const isChunked = /\r\ntransfer-encoding:/i.test(sent.split('\r\n\r\n')[0]);
  const text = isChunked ? withoutBlanksInExtensions(sent) : sent;
  const [socket, messages] = [pipeOf(), []];
  request({ createConnection: () => socket })
    .on('response', (message) => record(message, { status: message.statusCode }, messages))
    .on('error', () => {})
    .end();
  await nextTurn();
  // Node fails a whole response for the bytes after it, so it gets them one at a time.
  for (let at = 0; at < text.length && !socket.destroyed; at++) socket.push(text[at], 'latin1');
  socket.push(null);
  await nextTurn();
  await nextTurn();
  socket.destroy();
  return messages;
}

test.each([
  [
    'requests',
    (random) => pick(REQUESTS, random) + pick(REQUESTS, random),
    ourRequests,
    nodeRequests,
  ],
  ['responses', (random) => pick(RESPONSES, random), ourResponse, nodeResponse],
])(
  'the %s that we accept are those that node:http reads, however they are cut',
  LONG,
  async (_, sample, ours, nodes) => {
    const random = seededDraws(1);
    const differences = [];
    let accepted = 0;
    for (let round = 0; round < ROUNDS && differences.length < 10; round++) {
      const text = mangled(sample(random), random);
      const cut = random(text.length);
      const whole = ours([text]);
      const others = [ours([...text]), ours([text.slice(0, cut), text.slice(cut)])];
      if (whole.length > 0) others.push((await nodes(text)).slice(0, whole.length));
      if (others.some((other) => JSON.stringify(other) !== JSON.stringify(whole)))
        differences.push(JSON.stringify(text));
      accepted += Math.sign(whole.length);
    }
    expect(differences).toEqual([]);
    expect(accepted / ROUNDS).toBeGreaterThan(0.3);
    expect(accepted / ROUNDS).toBeLessThan(0.8);
  },
);

test("no caller gets another's response, whatever the upstream sends", LONG, async () => {
  const random = seededDraws(2);
  const wasMangled = new Set();
  const upstream = createTcpServer((socket) => {
    socket.setNoDelay().on('error', () => {});
    socket.on('data', async (bytes) => {
      const id = /^\w+ \/(\d+)/.exec(bytes)[1];
      const answer = pick(RESPONSES, random).replace(/\r\n(?!.*HTTP)/s, `\r\nx-for: <${id}>\r\n`);
      const hasMore = random(4) === 0;
      const text = hasMore ? answer + answer : mangled(answer, random);
      if (!text.includes(`<${id}>`)) wasMangled.add(id);
      // Bytes that follow a whole answer go with its end. Later ones could pass for the next answer anywhere.
      const cut = random(answer.indexOf('\r\n\r\n') - 6);
      socket.write(text.slice(0, cut), 'latin1');
      await nextTurn();
      socket[text.startsWith('HTTP/1.1') && text.startsWith(answer) ? 'write' : 'end'](
        text.slice(cut),
        'latin1',
      );
    });
  });
  await once(upstream.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => upstream.close());
  const gateway = await startGateway({
    upstream: `127.0.0.1:${upstream.address().port}`,
    limits: { client: { rate: '1000000/s' } },
  });
  let [next, own] = [0, 0];
  const caller = async () => {
    while (next < ROUNDS / 4) {
      const id = `${1e8 + next++}`;
      const answer = await call(gateway.url, `/${id}`, {
        method: pick(['GET', 'HEAD', 'POST'], random),
      }).catch(() => {});
      // A mangled id may still have the shape of one.
      const said = /^<(\d{9})>$/.exec(answer?.headers['x-for'])?.[1];
      if (said === id) own++;
      else if (said) expect(wasMangled.has(id), `${id} got ${said}`).toBe(true);
    }
  };
  await Promise.all(Array.from({ length: 8 }, caller));
  expect(own).toBeGreaterThan(ROUNDS / 10);
  expect(gateway.logs(/internal error/)).toEqual([]);
});
