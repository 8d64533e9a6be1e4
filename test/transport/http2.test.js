import { EventEmitter } from 'node:events';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { Client, compressionAlgorithms, credentials } from '@grpc/grpc-js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Budget } from '../../src/core/budget.ts';
import { Http2Connection } from '../../src/transport/grpc/http2/connection.ts';
import {
  ConnectionError,
  ErrorCode,
  Flag,
  Frame,
  Setting,
  words,
} from '../../src/transport/grpc/http2/frames.ts';
import { MAX_STREAMS } from '../../src/transport/grpc/http2/settings.ts';
import { framed } from '../../src/transport/grpc/messages.ts';
import { seededDraws } from '../support/random.js';
import { blockFor, frame, GREETING, opening, rawPeer, startServer, wholeCall } from './peer.js';

const MiB = 2 ** 20;
const many = (count, make) => Array.from({ length: count }, (_, i) => make(2 * i + 1));
const setting = (name, value) => frame(Frame.settings, 0, 0, words(name, value).subarray(2));
const reset = (id) => frame(Frame.reset, 0, id, words(8));
const PING = frame(Frame.ping, 0, 0, Buffer.alloc(8));

const GZIP = { 'grpc-encoding': 'gzip' };
const gzipped = (message) => framed(gzipSync(message)).fill(1, 0, 1);
const compressedCall = (id, path, message) =>
  Buffer.concat([opening(id, path, GZIP), frame(Frame.data, Flag.endStream, id, gzipped(message))]);

function clientOf({ port }, options) {
  const client = new Client(`127.0.0.1:${port}`, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    ...options,
  });
  onTestFinished(() => client.close());
  const same = (bytes) => bytes;
  return (path, bytes = Buffer.from('hello')) =>
    promisify(client.makeUnaryRequest).call(client, path, same, same, bytes);
}

describe('grpc-js', () => {
  test.each(['identity', 'gzip', 'deflate'])(
    'gets back messages of any size up to 4 MiB, under %s',
    async (name) => {
      const server = await startServer();
      const ask = clientOf(server, {
        'grpc.default_compression_algorithm': compressionAlgorithms[name],
      });
      // Together they are more than the connection's window.
      for (const size of [0, 1, 16_379, 16_380, 70_000, ...Array(5).fill(4 * MiB)]) {
        const message = Buffer.alloc(size, `${size},`);
        expect((await ask('/echo', message)).equals(message)).toBe(true);
      }
      await expect(ask('/echo', Buffer.alloc(4 * MiB + 1))).rejects.toMatchObject({ code: 8 });
      await expect(ask('/echo', Buffer.alloc(9 * MiB))).rejects.toMatchObject({ code: 8 });
      await expect(ask('/other')).rejects.toMatchObject({ code: 12 });
      expect(server.faults).toEqual([]);
      await expect.poll(() => server.server.bytes.used).toBeLessThan(MiB / 4);
    },
  );

  test('loses no call while connections reach their age', async () => {
    const server = await startServer({ maxMs: 100, graceMs: 60_000 });
    const ask = clientOf(server);
    while (server.sockets.length < 4) await Promise.all(many(20, () => ask('/echo')));
    expect(server.faults).toEqual([]);
  });

  test('gets the answer to a call that a drain finds under way', async () => {
    const server = await startServer();
    const answer = clientOf(server)('/hold');
    await expect.poll(() => server.held).toHaveLength(1);
    const drained = server.server.drain(60_000);
    server.held[0].send(Buffer.from('late'));
    server.held[0].end();
    expect(`${await answer}`).toBe('late');
    await drained;
  });
});

test('a connection past its age is cut when the grace is over', async () => {
  const peer = await rawPeer(await startServer({ maxMs: 300, graceMs: 300 }));
  peer.send(wholeCall(1, '/hold'));
  await peer.closed;
  expect(peer.of(Frame.goAway)[0].payload.readUInt32BE(4)).toBe(ErrorCode.none);
});

test("an answer waits for the peer's window, and its trailers wait for it", async () => {
  const peer = await rawPeer(await startServer());
  const received = () => Buffer.concat(peer.of(Frame.data).map(({ payload }) => payload));
  peer.send(setting(Setting.initialWindow, 3), wholeCall(1, '/echo'), PING);
  await expect.poll(() => peer.of(Frame.ping)).toHaveLength(1);
  expect([received().length, peer.of(Frame.headers).length]).toEqual([3, 1]);
  peer.send(frame(Frame.windowUpdate, 0, 1, words(100)));
  await expect.poll(() => peer.of(Frame.headers)).toHaveLength(2);
  expect(received()).toEqual(framed(Buffer.from('hello')));
});

describe('a flood', () => {
  const continuation = frame(Frame.continuation, 0, 1);
  // One large field goes into the table, and then each byte names it again.
  const bomb = Buffer.concat([
    Buffer.of(0x40, 1, 0x61, 0x7f, 0xa1, 0x1e),
    Buffer.alloc(4000, 'a'),
    Buffer.alloc(10_000, 0xbe),
  ]);

  test.each([
    ['pings', () => many(30_000, () => PING)],
    ['settings', () => many(30_000, () => setting(Setting.initialWindow, 9))],
    ['resets', () => many(30_000, (id) => Buffer.concat([opening(id, '/echo'), reset(id)]))],
    [
      'resets of calls',
      () => many(30_000, (id) => Buffer.concat([wholeCall(id, '/hold'), reset(id)])),
    ],
    ['streams', () => many(30_000, (id) => opening(id, '/echo'))],
    ['empty DATA', () => [opening(1, '/echo'), ...many(30_000, () => frame(Frame.data, 0, 1))]],
    ['CONTINUATION', () => [frame(Frame.headers, 0, 1), ...many(100, () => continuation)]],
    ['repeated fields', () => [frame(Frame.headers, Flag.endHeaders, 1, bomb)]],
  ])('of %s ends its own connection alone', async (_, frames) => {
    const server = await startServer();
    const ask = clientOf(server);
    await ask('/echo');
    const peer = await rawPeer(server);
    peer.send(frames());
    await peer.closed;
    expect(server.faults.map(({ code }) => code)).toEqual([ErrorCode.enhanceYourCalm]);
    expect(server.held.length).toBeLessThanOrEqual(MAX_STREAMS);
    expect([`${await ask('/echo')}`, server.sockets.length]).toEqual(['hello', 2]);
  });

  test('of requests that never end gets a part of the memory, and only for a while', async () => {
    const server = await startServer();
    const { bytes } = server.server;
    const [bodies, heads, watcher] = [
      await rawPeer(server),
      await rawPeer(server),
      await rawPeer(server),
    ];
    watcher.send(wholeCall(1, '/hold'));
    const part = Buffer.alloc(16_384);
    for (const id of many(6, (id) => id))
      bodies.send(opening(id, '/echo'), Array(250).fill(frame(Frame.data, 0, id, part)));
    heads.send(many(2000, (id) => opening(id, '/echo', { large: 'a'.repeat(16_000) })));
    const reset = (peer) => new Set(peer.of(Frame.reset).map(({ id }) => id));
    await expect.poll(() => reset(heads).has(3999) && reset(bodies).has(11)).toBe(true);
    expect(server.refusals).toContain('there is no room for it');
    expect(bytes.used).toBeLessThan(2 * 16 * MiB + MiB);
    expect(await clientOf(server)('/echo', Buffer.alloc(4 * MiB))).toHaveLength(4 * MiB);

    await expect.poll(() => bytes.used).toBeLessThan(MiB);
    await expect.poll(() => [reset(heads).size, reset(bodies).size]).toEqual([2000, 6]);
    expect(server.refusals).toContain('its peer has stalled');
    expect(reset(watcher).size, 'a call that waits for its handler has no deadline').toBe(0);
  });

  const openBlock = [
    frame(Frame.headers, 0, 1),
    ...many(15, () => frame(Frame.continuation, 0, 1, Buffer.alloc(16_384))),
  ];

  test.each([
    ['idle connections', 200, []],
    ['unfinished header blocks', 12, openBlock],
    ['heads', 4, many(60, (id) => opening(id, '/echo', { large: 'a'.repeat(16_000) }))],
    [
      'bodies',
      4,
      [opening(1, '/echo'), ...many(60, () => frame(Frame.data, 0, 1, Buffer.alloc(16_384)))],
    ],
    ['compressed calls', 4, [compressedCall(1, '/hold', Buffer.alloc(MiB / 2))]],
    [
      'answers with no window',
      4,
      [
        setting(Setting.initialWindow, 0),
        ...many(60, (id) => wholeCall(id, '/echo', Buffer.alloc(16_000))),
      ],
    ],
  ])('of %s costs its own address connections when memory runs out', async (_, count, frames) => {
    const server = await startServer();
    const { bytes } = server.server;
    bytes.capacity = 2 * MiB;
    const earlier = await rawPeer(server);
    const flooders = [];
    for (let i = 0; i < count; i++) {
      flooders.push(await rawPeer(server, '127.0.0.2'));
      flooders[i].send(frames);
    }
    await Promise.race(flooders.map(({ closed }) => closed));
    expect(server.faults[0].message).toBe('memory has run out, and 127.0.0.2 holds the most');
    for (const peer of [earlier, await rawPeer(server)]) {
      peer.send(wholeCall(1, '/echo'));
      await expect.poll(() => peer.of(Frame.data)).toHaveLength(1);
    }

    for (const socket of server.sockets) socket.destroy();
    for (const call of server.held) call.end();
    await expect.poll(() => bytes.used).toBe(0);
  });

  test('of costly calls takes turns with the calls of another address', async () => {
    const server = await startServer();
    const [flooder, other] = [await rawPeer(server, '127.0.0.2'), await rawPeer(server)];
    await expect.poll(() => other.of(Frame.settings)).toHaveLength(2);
    // Each is refused only once 4 MiB of it are decompressed.
    const bomb = Buffer.alloc(5 * MiB);
    flooder.send(many(12, (id) => compressedCall(id, '/echo', bomb)));
    let refusedFirst;
    server.held.push = () => (refusedFirst = server.refusals.length);
    other.send(wholeCall(1, '/hold'));
    await expect.poll(() => server.refusals).toHaveLength(12);
    expect(refusedFirst).toBeLessThan(12);
  });

  test('of calls whose answers nobody reads is no longer read', async () => {
    const server = await startServer();
    const peer = await rawPeer(server);
    peer.socket.pause();
    peer.send(frame(Frame.windowUpdate, 0, 0, words(2 ** 30)));
    peer.send(many(3000, (id) => wholeCall(id, '/echo', Buffer.alloc(16_000))));
    await expect.poll(() => server.sockets[0]?.isPaused()).toBe(true);
    expect(server.sockets[0].writableLength).toBeLessThan(2 * MiB);
    peer.socket.resume();
    await expect.poll(() => peer.of(Frame.data).length).toBe(3000);
  });
});

describe('seeded fuzzing', () => {
  const message = framed(Buffer.alloc(2000, 'x'));
  const block = blockFor('/echo');
  const SOUND = Buffer.concat([
    wholeCall(1, '/echo'),
    setting(Setting.initialWindow, 1),
    frame(Frame.headers, 0, 3, block.subarray(0, 9)),
    frame(Frame.continuation, Flag.endHeaders, 3, block.subarray(9)),
    frame(Frame.data, Flag.padded, 3, Buffer.of(2, 0, 0, 0, 0, 0)),
    frame(Frame.data, Flag.endStream, 3, Buffer.of(0, 0)),
    frame(Frame.windowUpdate, 0, 3, words(9)),
    frame(Frame.priority, 0, 5, Buffer.alloc(5)),
    // An example of RFC 7541, with Huffman codes and the dynamic table.
    frame(Frame.headers, 5, 5, Buffer.from('828684418cf1e3c2e5f23a6ba0ab90f4ff', 'hex')),
    frame(Frame.headers, 4, 7, Buffer.from('828684be5886a8eb10649cbf', 'hex')),
    PING,
    reset(7),
  ]);
  const HELD = Buffer.concat([opening(101, '/echo'), frame(Frame.data, 0, 101, message)]);

  /** Feeds a connection in pieces, and gives what its service saw. */
  function feed(bytes, sizeOfPiece) {
    const same = () => socket;
    const socket = Object.assign(new EventEmitter(), {
      resume: same,
      end: same,
      destroy: same,
      isPaused: () => false,
      readableLength: 0,
      writableLength: 0,
    });
    const seen = { bodies: [], faults: [] };
    const service = {
      maxBodyBytes: 4096,
      bytes: new Budget(MiB),
      time: { hasTime: () => true },
      refused() {},
      failed: (error) => seen.faults.push(error),
      handle(connection, stream, body) {
        seen.bodies.push(body?.toString('hex'));
        connection.sendData(stream, message);
        connection.endStream(stream, block);
      },
    };
    new Http2Connection(socket, 'peer', service);
    const all = Buffer.concat([GREETING, bytes, HELD]);
    for (let at = 0, size; at < all.length; at += size) {
      size = sizeOfPiece();
      socket.emit('data', all.subarray(at, at + size));
    }
    socket.destroyed = true;
    socket.emit('close');
    return { ...seen, held: service.bytes.used };
  }

  test('meets only refusals by rule, however the bytes are cut, and leaks no memory', () => {
    const whole = () => 1e6;
    expect(feed(SOUND, () => 1)).toEqual({
      bodies: ['000000000568656c6c6f', '0000000000', ''],
      faults: [],
      held: 0,
    });
    const draw = seededDraws(14);
    const codes = new Set();
    for (let round = 0; round < 5000; round++) {
      const bytes = Buffer.from(SOUND);
      for (let edits = 1 + draw(4); edits > 0; edits--) {
        const at = draw(bytes.length);
        bytes[at] = [draw(256), draw(10), bytes[at] ^ (1 << draw(8))][draw(3)];
      }
      const seen = feed(bytes, whole);
      const where = bytes.toString('hex');
      expect(
        feed(bytes, () => 1 + draw(60)),
        where,
      ).toEqual(seen);
      expect(
        seen.faults.filter((fault) => !(fault instanceof ConnectionError)),
        where,
      ).toEqual([]);
      expect(seen.held, where).toBe(0);
      codes.add(seen.faults[0]?.code);
    }
    expect(codes.size).toBeGreaterThanOrEqual(5);
  });
});
