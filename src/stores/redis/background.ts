import type { Redis } from 'ioredis';

/** What ioredis has no option for. Each part is optional, so a release that lacks it only exits later. */
interface Internals {
  readonly reconnectTimeout?: NodeJS.Timeout | null;
  readonly connector?: { connectToSentinel?: (...args: unknown[]) => Redis };
}

/** Has a client's sockets and timers let the process exit, as a script that never closes its store should. */
export function inBackground(client: Redis): Redis {
  const internals = client as unknown as Internals;
  const { connector } = internals;
  const connectToSentinel = connector?.connectToSentinel?.bind(connector);
  if (connector && connectToSentinel) {
    connector.connectToSentinel = (...args) => inBackground(connectToSentinel(...args));
  }
  return client
    .on('connect', () => client.stream.unref?.())
    .on('reconnecting', () => internals.reconnectTimeout?.unref());
}
