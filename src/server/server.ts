import cluster from 'node:cluster';
import { nextStopSignal } from '../cli/signals.ts';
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
import { NodeCustomers } from './node-customers.ts';
import { type NodeStore, openNodeStore } from './node-store.ts';
import { type PolicySource, reloadOnChange } from './reload.ts';
import { serveAsWorker, superviseWorkers, supervisorHasAdminPort } from './supervisor.ts';

// Only a policy with an admin port pays for loading prom-client.
const loadAdmin = (): Promise<typeof import('./admin.ts')> => import('./admin.ts');

interface NodeParts {
  readonly nodeStore: NodeStore;
  readonly customers: NodeCustomers;
  readonly observer: Observer;
  readonly observation: Observation | undefined;
}

export async function runNode(
  written: Config,
  source: PolicySource | undefined,
  log: Logger,
): Promise<void> {
  if (written.workers > 1 && cluster.isPrimary) {
    const admin = written.admin && (await (await loadAdmin()).openForWorkers(written.admin, log));
    return superviseWorkers(written.workers, log, admin);
  }
  if (cluster.isWorker && written.store === undefined) {
    throw new SetupError([
      'a worker cannot start without store: restore it, or restart the gateway',
    ]);
  }
  const nodeStore = await openNodeStore(written, source?.file, log);
  const frontLog = new FrontLog(log);
  let customers: NodeCustomers | undefined;
  let observation: Observation | undefined;
  try {
    customers = await NodeCustomers.open(written, nodeStore, log);
    const policy = customers.use(written);
    if (cluster.isWorker ? supervisorHasAdminPort() : policy.admin) {
      observation = await (await loadAdmin()).observe(policy, nodeStore.store, customers, log);
    }
    const observer = together(frontLog, observation?.observer, customers.reports?.refusals);
    await runFront(policy, source, { nodeStore, customers, observer, observation }, log);
  } finally {
    observation?.close();
    await customers?.close();
    await nodeStore.close();
    frontLog.close();
  }
  if (cluster.isPrimary) log.info('stopped');
}

async function runFront(
  policy: Config,
  source: PolicySource | undefined,
  { nodeStore, customers, observer, observation }: NodeParts,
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
      await customers.check(next);
      await nodeStore.changeLimits(next, () => {
        if (next.tls) server.useCertificate(next.tls);
        running = customers.use(next);
        front.usePolicy(running);
        usePolicy?.(running);
      });
    };
    const onReload = (error: string | undefined): void => {
      reloaded?.(error === undefined);
      if (customers.reports) customers.reports.reloadError = error ?? null;
    };
    const stopWatching = source && reloadOnChange(source, policy, apply, log, onReload);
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
