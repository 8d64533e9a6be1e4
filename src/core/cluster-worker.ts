/** For whatever keeps a limit and was given no store. */
export function refuseClusterWorker(): void {
  const { process } = globalThis;
  // Nothing is imported, as the library also loads outside Node.
  const cluster: unknown = process?.send && process.getBuiltinModule?.('node:cluster');
  if ((cluster as { isWorker?: boolean } | undefined)?.isWorker)
    throw new Error(
      'each worker of node:cluster or PM2 would count alone: give store: redisStore(url), or memoryStore() to allow it',
    );
}
