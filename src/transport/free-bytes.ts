// A transfer makes a new buffer for each read. Left to the garbage collector, those pile up in memory
// that the kernel must keep mapping and clearing. One that is freed at once is reused by the next read.

import { MessageChannel } from 'node:worker_threads';

const WORTH_FREEING_BYTES = 2 ** 14;

// What is transferred to a closed port is dropped. Node 20 has no other way to free a buffer.
const { port1: nowhere } = new MessageChannel();
nowhere.close();

/** Whether a piece is large, and shares its memory with no other bytes. */
export const isWorthFreeing = (piece: Buffer): boolean =>
  piece.length >= WORTH_FREEING_BYTES && piece.length === piece.buffer.byteLength;

/** The piece is empty afterwards, so a stray reference to it can never show another caller's bytes. */
export function freeBytes(piece: Buffer): void {
  nowhere.postMessage(undefined, [piece.buffer as ArrayBuffer]);
}
