import type { Redis } from 'ioredis';

/** What ioredis has no option for. Each part is optional, so a release that lacks it only exits later. */
interface Internals {
  readonly reconnectTimeout?: NodeJS.Timeout | null;
  readonly connector?: { connectToSentinel?: (...args: unknown[]) => Redis };
}

/** Keeps a client from holding the process open, and from crashing it. A script need not close its store. */
export function inBackground(client: Redis): Redis {
  const internals = client as unknown as Internals;
  const { connector } = internals;
  const connectToSentinel = connector?.connectToSentinel?.bind(connector);
  if (connector && connectToSentinel) {
    connector.connectToSentinel = (...args) => inBackground(connectToSentinel(...args));
  }
  hearEveryError(client);
  return client
    .on('connect', () => client.stream.unref?.())
    .on('reconnecting', () => internals.reconnectTimeout?.unref());
}

/** ioredis hears only a socket's first error, and a TLS handshake that is cut short can have two. */
function hearEveryError(client: Redis): void {
  let socket: Redis['stream'] | undefined = client.stream;
  // No event tells of a new socket before its handshake.
  Object.defineProperty(client, 'stream', {
    get: () => socket,
    set(next: typeof socket) {
      socket = next?.on('error', () => {});
    },
  });
}
