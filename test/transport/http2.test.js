import { EventEmitter } from 'node:events';
import { promisify } from 'node:util';
import { Client, compressionAlgorithms, credentials } from '@grpc/grpc-js';
import { describe, expect, onTestFinished, test } from 'vitest';
import { framed } from '../../src/transport/grpc/messages.ts';
import { Http2Connection, MAX_STREAMS } from '../../src/transport/http2/connection.ts';
import {
  ConnectionError,
  ErrorCode,
  Flag,
  Frame,
  Setting,
  words,
} from '../../src/transport/http2/frames.ts';
import { seededDraws } from '../support/random.js';
import { blockFor, frame, GREETING, opening, rawPeer, startServer, wholeCall } from './peer.js';

const MiB = 2 ** 20;
const many = (count, make) => Array.from({ length: count }, (_, i) => make(2 * i + 1));
const setting = (name, value) => frame(Frame.settings, 0, 0, words(name, value).subarray(2));
const reset = (id) => frame(Frame.reset, 0, id, words(8));
const PING = frame(Frame.ping, 0, 0, Buffer.alloc(8));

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
      const { room } = server.server;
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
      expect([server.faults, server.server.room]).toEqual([[], room]);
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

  test('of bodies that never end gets a part of the room, and only for a while', async () => {
    const server = await startServer();
    const { room } = server.server;
    const peer = await rawPeer(server);
    const part = Buffer.alloc(16_384);
    for (const id of many(6, (id) => id))
      peer.send(opening(id, '/echo'), Array(250).fill(frame(Frame.data, 0, id, part)));
    await expect.poll(() => server.refusals).toContain('there is no room for it');
    expect(room - server.server.room).toBeLessThanOrEqual(16 * MiB);
    expect(await clientOf(server)('/echo', Buffer.alloc(4 * MiB))).toHaveLength(4 * MiB);
    await expect.poll(() => server.server.room).toBe(room);
    expect(server.refusals.filter((cause) => /stalled/.test(cause))).toHaveLength(4);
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
    const socket = Object.assign(new EventEmitter(), { resume: same, end: same, destroy: same });
    const seen = { bodies: [], faults: [] };
    const service = {
      maxBodyBytes: 4096,
      room: 10_000,
      refused() {},
      failed: (error) => seen.faults.push(error),
      handle(connection, stream, body) {
        seen.bodies.push(body?.toString('hex'));
        connection.sendData(stream, message);
        connection.endStream(stream, block);
      },
    };
    new Http2Connection(socket, service);
    const all = Buffer.concat([GREETING, bytes, HELD]);
    for (let at = 0, size; at < all.length; at += size) {
      size = sizeOfPiece();
      socket.emit('data', all.subarray(at, at + size));
    }
    socket.emit('close');
    return { ...seen, room: service.room };
  }

  test('meets only refusals by rule, however the bytes are cut, and leaks no room', () => {
    const whole = () => 1e6;
    expect(feed(SOUND, () => 1)).toEqual({
      bodies: ['000000000568656c6c6f', '0000000000', ''],
      faults: [],
      room: 10_000,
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
      expect(seen.room, where).toBe(10_000);
      codes.add(seen.faults[0]?.code);
    }
    expect(codes.size).toBeGreaterThanOrEqual(5);
  });
});
