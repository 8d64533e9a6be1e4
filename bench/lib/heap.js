import { setTimeout as sleep } from 'node:timers/promises';

/** Heap and array buffers that are still reachable. Needs --expose-gc. */
export async function bytesInUse() {
  // Array buffers are given back a little after the collection that finds them dead.
  for (let i = 0; i < 3; i++) {
    globalThis.gc();
    await sleep(20);
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
