import { onAbort } from './abort.ts';

// setTimeout fires at once for anything longer.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, however long that is. An abort rejects at once and leaves no timer. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    let timer: ReturnType<typeof setTimeout>;
    const stopListening = onAbort(signal, () => {
      clearTimeout(timer);
      stopListening();
      reject(signal?.reason);
    });
    const finish = (): void => {
      stopListening();
      resolve();
    };
    const waitFor = (leftMs: number): void => {
      timer =
        leftMs > LONGEST_TIMER_MS
          ? setTimeout(waitFor, LONGEST_TIMER_MS, leftMs - LONGEST_TIMER_MS)
          : setTimeout(finish, leftMs);
    };
    waitFor(ms);
  });
}

/** Lets the process exit before a timer fires. Off Node a timer is a number, and holds nothing. */
export function unref(timer: ReturnType<typeof setTimeout>): ReturnType<typeof setTimeout> {
  timer.unref?.();
  return timer;
}
