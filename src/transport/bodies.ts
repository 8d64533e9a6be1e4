import type { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';

const STALL_MS = 60_000;
const LINGER_MS = 10_000;

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length'] ?? 0) > 0;
}

/** Looks after the connection of a request whose body may be slow, or may never be wanted. */
export function guardBody(message: IncomingMessage, response: ServerResponse): void {
  const { socket } = message;
  // With a listener here, node:http leaves the socket alone. A full buffer means that the delay is ours.
  response.setTimeout(STALL_MS, () => {
    if (!message.complete && message.readableLength === 0) socket.destroy();
  });
  // Closing on unread bytes sends a reset, and a caller who is still writing never reads its 429.
  socket.destroySoon = (): void => {
    const close = (): void => Socket.prototype.destroySoon.call(socket);
    if (message.complete) {
      close();
    } else {
      const timer = setTimeout(close, LINGER_MS);
      socket.end().once('close', () => clearTimeout(timer));
    }
  };
}

/** Undefined for a body that is longer, whose rest is thrown away. */
export async function readBody(
  message: IncomingMessage,
  maxBytes: number,
): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of message.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length;
    if (bytes > maxBytes) break;
    chunks.push(chunk);
  }
  message.resume();
  return bytes > maxBytes ? undefined : Buffer.concat(chunks).toString();
}
