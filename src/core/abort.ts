const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Listens for an abort, and gives a function that stops listening. Thousands of waits may share a
 * signal, and a listener for each would take quadratic time and set off Node's leak warning.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal === undefined) return () => {};
  const listeners = listenersOf.get(signal) ?? new Set();
  listenersOf.set(signal, listeners.add(listener));
  signal.addEventListener('abort', tellAll);
  return () => {
    listeners.delete(listener);
    if (listeners.size === 0) signal.removeEventListener('abort', tellAll);
  };
}

/** Settles as `work` does, unless the signal aborts first. */
export function unlessAborted(work: unknown, signal: AbortSignal | undefined): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal?.reason));
    Promise.resolve(work).then(resolve, reject).finally(stopListening);
    signal?.throwIfAborted();
  });
}

function tellAll(this: AbortSignal): void {
  for (const listener of listenersOf.get(this) ?? []) listener();
}
