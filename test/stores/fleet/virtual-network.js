// Puts whole nodes, ioredis included, on a virtual clock and network in front of a real Redis.
// Bytes reach Redis at their virtual time, one piece at a time, so a seed always gives the same run.
import { once } from 'node:events';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { install } from '@sinonjs/fake-timers';
import { Redis } from 'ioredis';
import { onTestFinished, vi } from 'vitest';
import { START } from '../../support/limits.js';

const realTurn = (
  (immediate) => () =>
    new Promise(immediate)
)(setImmediate);

/** The offset after the RESP value that starts at `start`, or -1 if it is not all there. */
function endOfValue(bytes, start) {
  const lineEnd = bytes.indexOf('\r\n', start);
  if (lineEnd === -1) return -1;
  const [type, size] = [bytes[start], Number(bytes.toString('latin1', start + 1, lineEnd))];
  let end = lineEnd + 2;
  if (type === 0x24 && size >= 0) return end + size + 2 <= bytes.length ? end + size + 2 : -1;
  for (let i = 0; type === 0x2a && i < size && end !== -1; i++) end = endOfValue(bytes, end);
  return end;
}

const PONG = '*2\r\n$4\r\npong\r\n$0\r\n\r\n';

/** One of a node's connections. */
class VirtualSocket extends Duplex {
  unread = Buffer.alloc(0);
  /** TCP keeps each direction in order. */
  arrival = { out: 0, back: 0 };

  constructor(world, link) {
    super({ allowHalfOpen: false });
    Object.assign(this, { world, link });
    this.real = connect({ port: world.redis.port, host: '127.0.0.1', noDelay: true });
    this.real.on('error', () => {}).on('data', (bytes) => this.gather(bytes));
    link.sockets.add(this);
    this.once('close', () => link.sockets.delete(this));
  }

  setNoDelay() {}
  setKeepAlive() {}
  setTimeout() {}
  _read() {}

  _final(done) {
    done();
    this.destroy();
  }

  _destroy(error, done) {
    this.travel('out', () => this.world.pending.push(async () => this.real.destroy()));
    done(error);
  }

  _write(command, _, done) {
    this.travel('out', () => this.world.pending.push(() => this.run(command)));
    done();
  }

  travel(way, arrive) {
    const { link, world } = this;
    const now = world.clock.now;
    this.arrival[way] = Math.max(this.arrival[way], now + link.roundTripMs() / 2, link.stallUntil);
    world.clock.setTimeout(arrive, this.arrival[way] - now);
  }

  gather(bytes) {
    this.unread = Buffer.concat([this.unread, bytes]);
    this.real.emit('gathered');
  }

  /** Waits for whole replies, up to one that `isLast` accepts, and sends them back. */
  async relayUntil(isLast) {
    for (;;) {
      const end = endOfValue(this.unread, 0);
      if (end === -1) {
        await once(this.real, 'gathered');
        continue;
      }
      const reply = this.unread.subarray(0, end);
      this.unread = this.unread.subarray(end);
      if (`${reply}` !== PONG) this.travel('back', () => this.destroyed || this.push(reply));
      if (isLast(`${reply}`)) return;
    }
  }

  async run(command) {
    if (this.isCut) return;
    this.real.write(command);
    await this.relayUntil(() => true);
    this.isSubscribed ||= /subscribe/i.test(command.subarray(0, 20));
    if (!command.includes('\r\npost ')) return;
    for (const socket of this.world.sockets()) {
      if (!socket.isSubscribed || socket.isCut) continue;
      socket.real.write('PING\r\n');
      await socket.relayUntil((reply) => reply === PONG);
    }
  }

  /** Drops whatever is on its way, in both directions. */
  cut() {
    this.isCut = true;
    this.destroy();
  }
}

/** One node's way to Redis. */
class Link {
  sockets = new Set();
  roundTripMs = () => 2;
  stallUntil = 0;
  isDown = false;

  constructor(world) {
    const link = this;
    class Connector {
      check = () => true;
      disconnect = () => this.socket?.destroy();
      async connect() {
        this.socket = new VirtualSocket(world, link);
        if (link.isDown || world.isRedisDown) world.clock.setTimeout(() => this.socket.cut(), 0);
        this.socket.isCut = link.isDown || world.isRedisDown;
        return this.socket;
      }
    }
    this.client = new Redis({ Connector, lazyConnect: true });
  }

  setDown(isDown) {
    this.isDown = isDown;
    if (isDown) for (const socket of this.sockets) socket.cut();
  }
}

export class World {
  links = [];
  /** Real work that virtual time waits for. */
  pending = [];
  isRedisDown = false;

  constructor(redis, random) {
    this.redis = redis;
    const timers = ['Timeout', 'Interval', 'Immediate'].flatMap((kind) => [
      `set${kind}`,
      `clear${kind}`,
    ]);
    const uptimeMs = performance.now();
    this.clock = install({ now: START, toFake: timers });
    const spies = [
      vi.spyOn(performance, 'now').mockImplementation(() => uptimeMs + this.clock.now - START),
      vi.spyOn(Math, 'random').mockImplementation(random),
    ];
    this.stop = () => {
      this.clock.uninstall();
      for (const spy of spies) spy.mockRestore();
      for (const socket of this.sockets()) socket.real.destroy();
      this.stop = () => {};
    };
    onTestFinished(() => this.stop());
  }

  /** Since the start. */
  get seconds() {
    return (this.clock.now - START) / 1000;
  }

  redisTime = () => Math.round(this.clock.now * 1000);

  sockets = () => this.links.flatMap((link) => [...link.sockets]);

  newLink() {
    this.links.push(new Link(this));
    return this.links.at(-1);
  }

  at(seconds, event) {
    this.clock.setTimeout(event, (seconds - this.seconds) * 1000);
  }

  killRedis() {
    this.isRedisDown = true;
    for (const socket of this.sockets()) socket.cut();
    this.pending.push(() => this.redis.kill());
  }

  restartRedisEmpty() {
    this.pending.push(async () => {
      await this.redis.launch();
      this.isRedisDown = false;
    });
  }

  async runUntil(seconds) {
    let isOver = false;
    this.at(seconds, () => {
      isOver = true;
    });
    while (!isOver) {
      await realTurn();
      while (this.pending.length > 0) await this.pending.shift()();
      this.clock.next();
    }
  }
}
