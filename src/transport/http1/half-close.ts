import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { NO_BYTES } from '../request-body.ts';

const VERDICT_MS = 100;
const LONGEST_POLL_MS = 1000;

/**
 * A caller who has only shut its sending side looks just like one who has left, until we send it
 * something: a closed socket answers with a reset. Nothing reads the socket any more, and TLS hides
 * the reset, so this looks for it with empty writes to the TCP socket, which then fail. It resolves
 * once a near caller's reset would be here.
 */
export function watchForReset(socket: Socket, tcp: Socket): Promise<void> {
  const poll = (ms: number): void => {
    if (!socket.writable) return;
    if (socket.writableLength === 0) tcp.write(NO_BYTES, (error) => error && socket.destroy());
    setTimeout(poll, ms, Math.min(2 * ms, LONGEST_POLL_MS)).unref();
  };
  poll(1);
  return sleep(VERDICT_MS);
}
