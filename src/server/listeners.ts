// The only place where a node's fronts are joined to their transports.
import type { Config } from '../config/config.ts';
import type { Observer } from '../core/observer.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Store } from '../core/store.ts';
import { ForwardAuth } from '../fronts/forward-auth/forward-auth.ts';
import { Gateway } from '../fronts/gateway/gateway.ts';
import type { Logger } from '../observe/log.ts';
import { createBudgets } from '../transport/budgets.ts';
import { affordableSockets } from '../transport/connection-limit.ts';
import type { PassedSocket } from '../transport/listen.ts';
import { HttpServer } from '../transport/server.ts';

/** A port that takes traffic, with the front behind it. */
export interface Listener {
  /** The field of the `listening` log line that holds its address. */
  readonly name: string;
  /** Gives its address. */
  listen(): Promise<string>;
  /** Throws a SetupError if it cannot take this policy without a restart. */
  checkPolicy(next: Config): void;
  /** Must not throw, because other parts of the node have already taken the policy. */
  usePolicy(next: Config): void;
  /** Serves on, but asks its callers to move away. */
  retire(): void;
  /** Takes no new connections, and cuts those that are still busy after `timeoutMs`. */
  drain(timeoutMs: number): Promise<void>;
  close(): void;
}

/** What all the listeners of a node share. */
interface Shared {
  readonly policy: Config;
  readonly store: Store;
  readonly observer: Observer;
  readonly log: Logger;
  /** Takes the place of the policy's `listen`. */
  readonly passedSocket: PassedSocket | undefined;
}

/** The listeners that a policy asks for. None has opened its port yet. */
export function createListeners(shared: Shared): Listener[] {
  return [httpListener(shared)];
}

/** The policy's `listen`, with the gateway or forward auth behind it. */
function httpListener({ policy, store, observer, log, passedSocket }: Shared): Listener {
  const { maxConnections, maxBuffered } = policy;
  const [maxSockets, isSecure] = [affordableSockets(), policy.tls !== undefined];
  const budgets = createBudgets(observer, { maxConnections, maxBuffered, maxSockets, isSecure });
  const busy = budgets.connections.maxBusy;
  if (busy < (maxConnections ?? 0))
    log.warn({ busy }, 'the limit on open files is too low for maxConnections');
  const front = policy.forwardAuth
    ? new ForwardAuth(policy, store, observer)
    : new Gateway(policy, store, observer, { budgets });
  const server = new HttpServer(policy, front.handle.bind(front), observer, budgets);
  return {
    name: 'url',
    listen: () => server.listen(passedSocket ?? policy.listen),
    checkPolicy(next) {
      if (Boolean(next.forwardAuth) !== Boolean(policy.forwardAuth)) {
        throw new SetupError(['a change between upstream and forwardAuth needs a restart']);
      }
    },
    usePolicy(next) {
      server.useEdge(next);
      budgets.bytes.capacity = next.maxBuffered;
      front.usePolicy(next);
    },
    retire: () => server.retire(),
    drain: (timeoutMs) => server.drain(timeoutMs),
    close: () => front.close(),
  };
}
