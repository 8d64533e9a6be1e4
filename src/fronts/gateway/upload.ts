import type { IncomingMessage, ServerResponse } from 'node:http';
import { PassThrough, type Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';

// More than the kernel holds for one connection, at both of its ends.
const READ_AHEAD_BYTES = 16 * 2 ** 20;

/** The body, as a stream of its own: undici destroys what it is given, and a 502 needs the socket. */
export function openUpload(message: IncomingMessage, response: ServerResponse): Readable {
  return relay(message, response, new PassThrough());
}

/**
 * The body of a request that has waited, or undefined if its caller hung up meanwhile. A hang-up
 * arrives behind the body, so this first reads whatever of that has come.
 */
export async function openLateUpload(
  message: IncomingMessage,
  response: ServerResponse,
): Promise<Readable | undefined> {
  const { socket } = message;
  const upload = new PassThrough({ writableHighWaterMark: READ_AHEAD_BYTES });
  const start = socket.bytesRead;
  relay(message, response, upload);
  for (let seen = -1; seen !== socket.bytesRead && seen - start < READ_AHEAD_BYTES; ) {
    seen = socket.bytesRead;
    // The first turn resumes reading, and the second polls.
    await nextTurn();
    await nextTurn();
  }
  return socket.writable ? upload : undefined;
}

function relay(message: IncomingMessage, response: ServerResponse, upload: PassThrough): Readable {
  if (message.headers.expect !== undefined) response.writeContinue();
  // When the upstream wants no more, the rest is discarded so that the caller can read the answer.
  upload.on('error', () => {}).on('close', () => message.unpipe(upload).resume());
  response.on('close', () => upload.destroy());
  return message.pipe(upload);
}
