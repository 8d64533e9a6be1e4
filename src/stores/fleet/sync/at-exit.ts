// A timer that does not keep the process alive, but still fires before the process exits by itself.

const pending = new Set<() => void>();

function runPending(): void {
  for (const run of [...pending]) run();
}

/** Calls back after `ms`, or as soon as the process has nothing else left to do. */
export function afterOrAtExit(ms: number, callback: () => void): void {
  const run = (): void => {
    clearTimeout(timer);
    pending.delete(run);
    if (pending.size === 0) process.off('beforeExit', runPending);
    callback();
  };
  const timer = setTimeout(run, ms).unref();
  if (pending.size === 0) process.on('beforeExit', runPending);
  pending.add(run);
}
