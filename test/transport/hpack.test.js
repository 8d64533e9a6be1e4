import { once } from 'node:events';
import { connect, createServer, sensitiveHeaders } from 'node:http2';
import { connect as connectTcp, createServer as createTcpServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FrameReader } from '../../src/transport/grpc/http2/frame-reader.ts';
import { ErrorCode, Flag, Frame } from '../../src/transport/grpc/http2/frames.ts';
import { encodeHeaders, HpackDecoder } from '../../src/transport/grpc/http2/hpack.ts';
import { CODE_LENGTHS } from '../../src/transport/grpc/http2/hpack-tables.ts';
import { seededDraws } from '../support/random.js';
import { frame, GREETING } from './peer.js';

const decoderOf = () => {
  const decoder = new HpackDecoder(65_536);
  return (hex) => decoder.decode(Buffer.from(hex, 'hex')).map((field) => field.join(': '));
};

describe("RFC 7541's examples", () => {
  test.each([
    ['400a637573746f6d2d6b65790d637573746f6d2d686561646572', 'custom-key: custom-header'],
    ['040c2f73616d706c652f70617468', ':path: /sample/path'],
    ['100870617373776f726406736563726574', 'password: secret'],
    ['82', ':method: GET'],
  ])('of one field: %s', (hex, field) => expect(decoderOf()(hex)).toEqual([field]));

  const authority = ':authority: www.example.com';
  const REQUESTS = [
    [':method: GET', ':scheme: http', ':path: /', authority],
    [':method: GET', ':scheme: http', ':path: /', authority, 'cache-control: no-cache'],
    [':method: GET', ':scheme: https', ':path: /index.html', authority, 'custom-key: custom-value'],
  ];
  const common = (second) => [
    'cache-control: private',
    `date: Mon, 21 Oct 2013 20:13:${second} GMT`,
    'location: https://www.example.com',
  ];
  const cookie = 'set-cookie: foo=ASDJKHQKBZXOQWEOPIUAXQWEOIU; max-age=3600; version=1';

  test.each([
    [
      'plain',
      '828684410f7777772e6578616d706c652e636f6d',
      '828684be58086e6f2d6361636865',
      '828785bf400a637573746f6d2d6b65790c637573746f6d2d76616c7565',
    ],
    [
      'Huffman',
      '828684418cf1e3c2e5f23a6ba0ab90f4ff',
      '828684be5886a8eb10649cbf',
      '828785bf408825a849e95ba97d7f8925a849e95bb8e8b4bf',
    ],
  ])('of three requests, in %s text', (_, ...blocks) => {
    expect(blocks.map(decoderOf())).toEqual(REQUESTS);
  });

  test('of three responses, which evict fields from a table of 256 bytes', () => {
    const decode = decoderOf();
    decode('3fe101');
    const blocks = [
      '488264025885aec3771a4b6196d07abe941054d444a8200595040b8166e082a62d1bff6e919d29ad171863c78f0b97c8e9ae82ae43d3',
      '4883640effc1c0bf',
      '88c16196d07abe941054d444a8200595040b8166e084a62d1bffc05a839bd9ab77ad94e7821dd7f2e6c7b335dfdfcd5b3960d5af27087f3672c1ab270fb5291f9587316065c003ed4ee5b1063d5007',
    ];
    expect(blocks.map(decode)).toEqual([
      [':status: 302', ...common(21)],
      [':status: 307', ...common(21)],
      [':status: 200', ...common(22), 'content-encoding: gzip', cookie],
    ]);
    expect(decode('be')).toEqual([cookie]);
    expect(() => decode('c1')).toThrow('not in the table');
  });
});

test('the Huffman code leaves no string of bits without a meaning', () => {
  expect(CODE_LENGTHS.reduce((sum, length) => sum + 2 ** -length, 0)).toBe(1);
});

test.each([
  ['index 0', '80'],
  ['an index past the table', 'be'],
  ['a table of over 4,096 bytes', '3fe21f'],
  ['a table size after a field', '8220'],
  ['a number that does not end', 'ff80'],
  ['a number of over 28 bits', 'ff8080808000'],
  ['a string longer than its block', '040561'],
  ['a name without a value', '04'],
  ['padding that is not all ones', '048118'],
  ['padding of a whole byte', '04821fff'],
  ['the end-of-string symbol', '0484ffffffff'],
])('a block with %s is refused', (_, hex) => {
  expect(() => decoderOf()(hex)).toThrow(expect.objectContaining({ code: ErrorCode.compression }));
});

describe('node:http2', () => {
  const REQUEST = { ':method': 'GET', ':scheme': 'http', ':path': '/', ':authority': 'a.test' };

  /** Some fields repeat, and so come from the table. Mostly short codes get a value compressed. */
  function randomHeaders(seed) {
    const draw = seededDraws(seed);
    const byte = () => String.fromCharCode(draw(2) ? 0x20 + draw(95) : 0x80 + draw(128));
    const character = () => (draw(8) ? 'aeiost012'[draw(9)] : byte());
    const text = () => `<${Array.from({ length: draw(2 ** draw(12)) }, character).join('')}>`;
    const names = ['accept', 'via', 'x-a', 'x-b', 'x-secret'];
    const field = () => [names[draw(names.length)], draw(2) ? text() : `${draw(3)}`];
    return Array.from({ length: 200 }, () => ({
      ...REQUEST,
      ...Object.fromEntries(Array.from({ length: draw(6) }, field)),
    }));
  }

  async function portOf(server) {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close());
    return server.address().port;
  }

  test('writes blocks that we read as it meant them', async () => {
    const [sent, read] = [randomHeaders(41), []];
    const reader = new FrameReader({
      onHeaders: (_id, _ends, block) => read.push(Object.fromEntries(block.fields)),
      onControl() {},
      onData() {},
    });
    const server = createTcpServer((socket) => {
      socket
        .on('error', () => {})
        .on('data', (chunk) => {
          reader.add(chunk);
          while (reader.hasFrame()) reader.readFrame();
        });
      socket.write(frame(Frame.settings, 0, 0));
    });
    const session = connect(`http://127.0.0.1:${await portOf(server)}`, {
      peerMaxConcurrentStreams: 1000,
    });
    onTestFinished(() => session.destroy());
    for (const headers of sent)
      session.request({ ...headers, [sensitiveHeaders]: ['x-secret'] }).on('error', () => {});
    await expect.poll(() => read.length).toBe(sent.length);
    expect(read).toEqual(sent);
  });

  test('reads our blocks as we meant them', async () => {
    const [sent, read] = [randomHeaders(42), []];
    const server = createServer().on('stream', (stream, headers) => {
      stream.on('error', () => {});
      read.push(Object.fromEntries(Object.entries(headers)));
    });
    const socket = connectTcp(await portOf(server), '127.0.0.1').resume();
    onTestFinished(() => socket.destroy());
    const flags = Flag.endHeaders | Flag.endStream;
    const frames = sent.map((each, i) =>
      frame(Frame.headers, flags, 2 * i + 1, encodeHeaders(each)),
    );
    socket.write(Buffer.concat([GREETING, ...frames]));
    await expect.poll(() => read.length).toBe(sent.length);
    expect(read).toEqual(sent);
  });
});
