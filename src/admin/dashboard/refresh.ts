// Whatever knows that the answers on screen are out of date says so here, and `useAnswer` asks again.

const listeners = new Set<() => void>();

export function refresh(): void {
  for (const listener of listeners) listener();
}

/** Gives a function that stops listening. */
export function onRefresh(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}
