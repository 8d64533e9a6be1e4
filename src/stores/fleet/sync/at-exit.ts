const owed = new Set<() => void>();

function runOwed(): void {
  for (const run of [...owed]) run();
}

/** Calls back after `ms`, or as soon as the process has nothing else left to do. */
export function afterOrAtExit(ms: number, callback: () => void): void {
  const run = (): void => {
    clearTimeout(timer);
    owed.delete(run);
    if (owed.size === 0) process.off('beforeExit', runOwed);
    callback();
  };
  const timer = setTimeout(run, ms).unref();
  if (owed.size === 0) process.on('beforeExit', runOwed);
  owed.add(run);
}
