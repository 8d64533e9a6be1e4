import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { NO_BYTES } from './parser.ts';

const VERDICT_MS = 100;
const LONGEST_POLL_MS = 1000;

/**
 * A caller who has only shut its sending side looks just like one who has left, until we send it
 * something: a closed socket answers with a reset. This destroys the socket of one who has left,
 * or to whom nothing could be sent in time. It resolves once a near caller's reset would be here.
 */
export function watchHalfClosed(socket: Socket, sendSomething: () => void): Promise<void> {
  const before = socket.bytesWritten - socket.writableLength;
  sendSomething();
  // Nothing reads the socket any more, so only a write reports the reset.
  const poll = (ms: number): void => {
    if (!socket.writable) return;
    if (socket.writableLength === 0) socket.write(NO_BYTES);
    setTimeout(poll, ms, Math.min(2 * ms, LONGEST_POLL_MS)).unref();
  };
  poll(1);
  return sleep(VERDICT_MS).then(() => {
    if (socket.bytesWritten === before) socket.destroy();
  });
}
