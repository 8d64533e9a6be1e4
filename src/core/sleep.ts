// setTimeout fires at once for anything longer.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, however long that is. An abort rejects at once and leaves no timer. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    let timer: ReturnType<typeof setTimeout>;
    const abort = (): void => {
      clearTimeout(timer);
      reject(signal?.reason);
    };
    const finish = (): void => {
      signal?.removeEventListener('abort', abort);
      resolve();
    };
    const waitFor = (leftMs: number): void => {
      timer =
        leftMs > LONGEST_TIMER_MS
          ? setTimeout(waitFor, LONGEST_TIMER_MS, leftMs - LONGEST_TIMER_MS)
          : setTimeout(finish, leftMs);
    };
    signal?.addEventListener('abort', abort, { once: true });
    waitFor(ms);
  });
}
