import type { Socket } from 'node:net';
import { NO_BYTES } from '../request-body.ts';

/**
 * Reads from a paused socket until `read` finds something in its bytes, and then pauses it again
 * with those bytes put back. `read` must bound how many it asks for. A peer that takes longer than
 * `timeoutMs` is cut off.
 */
export function peek<Found>(
  socket: Socket,
  timeoutMs: number,
  read: (bytes: Buffer) => Found | undefined,
  onFound: (found: Found) => void,
): void {
  let bytes = NO_BYTES;
  const cut = (): void => void socket.destroy();
  const timer = setTimeout(cut, timeoutMs);
  const stop = (): void => {
    clearTimeout(timer);
    socket.off('data', receive).off('close', stop);
  };
  const receive = (more: Buffer): void => {
    bytes = bytes.length === 0 ? more : Buffer.concat([bytes, more]);
    const found = read(bytes);
    if (found === undefined) return;
    stop();
    socket.pause().unshift(bytes);
    onFound(found);
  };
  socket.on('data', receive).on('close', stop).resume();
}
