import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/**
 * Passes TCP on to a port. Its fields may be changed at any time: `target`, `delayMs` for replies,
 * and `onReply`, which gets each piece of a reply and the caller's socket, and returns false to drop it.
 * `onRequest` does the same for what the caller sends.
 */
export async function startRelay(target) {
  const sockets = new Set();
  const relay = { target, delayMs: 0, onReply: () => true, onRequest: () => true };
  const server = createServer({ noDelay: true }, (caller) => {
    const callee = connect({ port: relay.target, host: '127.0.0.1', noDelay: true });
    for (const socket of [caller, callee]) {
      sockets.add(socket);
      socket
        .on('error', () => {})
        .on('close', () => {
          sockets.delete(socket);
          caller.destroy();
          callee.end();
        });
    }
    caller.on('data', (bytes) => relay.onRequest(bytes, caller) && callee.write(bytes));
    let previous;
    callee.on('data', (bytes) => {
      if (!relay.onReply(bytes, caller)) return;
      const due = relay.delayMs && new Promise((resolve) => setTimeout(resolve, relay.delayMs));
      previous = Promise.all([previous, due]).then(() => caller.write(bytes));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return Object.assign(relay, { port, url: `redis://127.0.0.1:${port}`, sockets, stop });
}
