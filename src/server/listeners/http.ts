import { ForwardAuth } from '../../fronts/forward-auth/forward-auth.ts';
import { Gateway } from '../../fronts/gateway/gateway.ts';
import type { PassedSocket } from '../../transport/listen.ts';
import { HttpServer } from '../../transport/server.ts';
import type { Listener, Shared } from './listener.ts';

/** The policy's `listen`, or the socket that takes its place, with the gateway or forward auth behind it. */
export function httpListener(
  { policy, store, observer, budgets }: Shared,
  passedSocket: PassedSocket | undefined,
): Listener {
  const front = policy.forwardAuth
    ? new ForwardAuth(policy, store, observer)
    : new Gateway(policy, store, observer, { budgets });
  const server = new HttpServer(policy, front.handle.bind(front), observer, budgets);
  return {
    name: 'url',
    listen: () => server.listen(passedSocket ?? policy.listen),
    usePolicy(next) {
      server.useEdge(next);
      front.usePolicy(next);
    },
    retire: () => server.retire(),
    drain: (timeoutMs) => server.drain(timeoutMs),
    close: () => front.close(),
  };
}
