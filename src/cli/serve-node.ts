import cluster from 'node:cluster';
import type { Config } from '../config/config.ts';
import { type Observer, together } from '../core/observer.ts';
import { SetupError } from '../core/setup-error.ts';
import { sleep } from '../core/sleep.ts';
import { ForwardAuth } from '../fronts/forward-auth/forward-auth.ts';
import { Gateway } from '../fronts/gateway/gateway.ts';
import { FrontLog } from '../observe/front-log.ts';
import type { Logger } from '../observe/log.ts';
import { affordableSockets, ConnectionLimit } from '../transport/connection-limit.ts';
import { HttpServer } from '../transport/http1/server.ts';
import type { Observation, OpenPort } from './admin.ts';
import { type NodeStore, openNodeStore } from './node-store.ts';
import { type PolicySource, reloadOnChange } from './reload.ts';
import { nextStopSignal } from './signals.ts';
import { serveAsWorker, superviseWorkers, supervisorHasAdminPort } from './workers.ts';

// Only a policy with an admin port pays for loading prom-client.
const loadAdmin = (): Promise<typeof import('./admin.ts')> => import('./admin.ts');

export async function runNode(
  policy: Config,
  source: PolicySource | undefined,
  log: Logger,
): Promise<void> {
  if (policy.workers > 1 && cluster.isPrimary) {
    const admin = policy.admin && (await (await loadAdmin()).openForWorkers(policy.admin, log));
    return superviseWorkers(policy.workers, log, admin);
  }
  if (cluster.isWorker && policy.store === undefined) {
    throw new SetupError([
      'a worker cannot start without store: restore it, or restart the gateway',
    ]);
  }
  const nodeStore = await openNodeStore(policy, source?.file, log);
  const { store } = nodeStore;
  const frontLog = new FrontLog(log);
  let observation: Observation | undefined;
  try {
    if (cluster.isWorker ? supervisorHasAdminPort() : policy.admin) {
      observation = await (await loadAdmin()).observe(policy, store, log);
    }
    await runFront(
      policy,
      source,
      nodeStore,
      together(frontLog, observation?.observer),
      observation,
      log,
    );
  } finally {
    observation?.close();
    await nodeStore.close();
    frontLog.close();
  }
  if (cluster.isPrimary) log.info('stopped');
}

async function runFront(
  policy: Config,
  source: PolicySource | undefined,
  nodeStore: NodeStore,
  observer: Observer,
  observation: Observation | undefined,
  log: Logger,
): Promise<void> {
  const { port, usePolicy, reloaded } = observation ?? {};
  const limit = new ConnectionLimit(observer, policy.maxConnections, affordableSockets());
  if (limit.maxBusy < (policy.maxConnections ?? 0)) {
    log.warn({ busy: limit.maxBusy }, 'the limit on open files is too low for maxConnections');
  }
  const front = policy.forwardAuth
    ? new ForwardAuth(policy, nodeStore.store, observer)
    : new Gateway(policy, nodeStore.store, observer, { limit });
  try {
    const server = new HttpServer(policy.tls, front.handle.bind(front), observer, limit);
    const url = await server.listen(policy.listen);
    let running = policy;
    const apply = async (next: Config): Promise<void> => {
      if (!next.forwardAuth !== !policy.forwardAuth) {
        throw new SetupError(['a change between upstream and forwardAuth needs a restart']);
      }
      await nodeStore.changeLimits(next, () => {
        if (next.tls) server.useCertificate(next.tls);
        front.usePolicy(next);
        usePolicy?.(next);
        running = next;
      });
    };
    const stopWatching = source && reloadOnChange(source, policy, apply, log, reloaded);
    const signal = await (cluster.isWorker ? serveAsWorker(url) : serveAlone(url, port, log));
    // Load balancers take a while to hear that this node is not ready. Ctrl+C need not wait for that.
    server.retire();
    if (signal === 'SIGTERM') await sleep(running.drainDelayMs);
    stopWatching?.();
    await server.drain(running.drainTimeoutMs);
  } finally {
    front.close();
  }
}

/** Resolves when it should stop. */
async function serveAlone(
  url: string,
  admin: OpenPort | undefined,
  log: Logger,
): Promise<NodeJS.Signals> {
  const stopSignal = nextStopSignal();
  admin?.setServing(true);
  log.info({ url, admin: admin?.url }, 'listening');
  const signal = await stopSignal;
  admin?.setServing(false);
  log.info({ signal }, 'draining');
  return signal;
}
