import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { createBudgets } from '../../src/transport/budgets.ts';
import { Flag, Frame, PREFACE } from '../../src/transport/grpc/http2/frames.ts';
import { encodeHeaders } from '../../src/transport/grpc/http2/hpack.ts';
import { framed } from '../../src/transport/grpc/messages.ts';
import { GrpcServer } from '../../src/transport/grpc/server.ts';

const FOREVER = { maxMs: Number.POSITIVE_INFINITY, graceMs: Number.POSITIVE_INFINITY };

/** `/echo` answers with its request, and `/hold` keeps its call in `held`. */
export async function startServer(age = FOREVER) {
  const [faults, refusals, held, sockets] = [[], [], [], []];
  const methods = new Map([
    [
      '/echo',
      (request, call) => {
        call.send(request);
        call.end();
      },
    ],
    ['/hold', (_, call) => held.push(call)],
  ]);
  const acceptor = createServer((socket) => sockets.push(socket));
  const server = new GrpcServer(
    acceptor,
    methods,
    age,
    (error) => faults.push(error),
    (cause) => refusals.push(cause),
    createBudgets({}),
  );
  const address = await server.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => acceptor.listening && server.drain(0));
  return { server, address, port: acceptor.address().port, faults, refusals, held, sockets };
}

export function frame(type, flags, id, payload = Buffer.alloc(0)) {
  const head = Buffer.of(0, 0, 0, type, flags, 0, 0, 0, 0);
  head.writeUIntBE(payload.length, 0, 3);
  head.writeUInt32BE(id, 5);
  return Buffer.concat([head, payload]);
}

export const GREETING = Buffer.concat([PREFACE, frame(Frame.settings, 0, 0)]);

export const blockFor = (path, more) =>
  encodeHeaders({
    ...{ ':method': 'POST', ':scheme': 'http', ':path': path },
    'content-type': 'application/grpc',
    ...more,
  });

export const opening = (id, path, more) =>
  frame(Frame.headers, Flag.endHeaders, id, blockFor(path, more));

export const wholeCall = (id, path, message = Buffer.from('hello')) =>
  Buffer.concat([opening(id, path), frame(Frame.data, Flag.endStream, id, framed(message))]);

/** A client that sends whatever it is given, and keeps the frames that come back. */
export async function rawPeer({ port }, localAddress = '127.0.0.1') {
  const socket = connect({ port, host: '127.0.0.1', localAddress }).on('error', () => {});
  onTestFinished(() => socket.destroy());
  const frames = [];
  let rest = Buffer.alloc(0);
  socket.on('data', (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 9 && rest.length >= 9 + rest.readUIntBE(0, 3)) {
      const end = 9 + rest.readUIntBE(0, 3);
      const [type, flags, id] = [rest[3], rest[4], rest.readUInt32BE(5)];
      frames.push({ type, flags, id, payload: rest.subarray(9, end) });
      rest = rest.subarray(end);
    }
  });
  const closed = new Promise((resolve) => socket.on('close', resolve));
  await once(socket, 'connect');
  socket.write(GREETING);
  return {
    socket,
    closed,
    of: (wanted) => frames.filter(({ type }) => type === wanted),
    send: (...parts) => socket.write(Buffer.concat(parts.flat())),
  };
}
