import cluster from 'node:cluster';
import { AdminPort } from '../admin/admin-port.ts';
import { LocalInspector } from '../admin/local-inspector.ts';
import { WorkerInspector } from '../admin/worker-inspector.ts';
import { answerSupervisor, tellSupervisor } from '../admin/worker-link.ts';
import type { Admin, Config } from '../config/config.ts';
import type { Observer } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import type { Logger } from '../observe/log.ts';
import type { NodeCustomers } from './node-customers.ts';

/** The admin port, as the process that serves it sees it. */
export interface OpenPort {
  readonly url: string;
  /** Whether the node has started, and is not yet draining. */
  setServing(serving: boolean): void;
  close(): void;
}

/** What a process that serves traffic does for the admin port. */
export interface Observation {
  readonly observer: Observer;
  /** Undefined in a worker, whose supervisor has it. */
  readonly port: OpenPort | undefined;
  usePolicy(policy: Config): void;
  reloaded(succeeded: boolean): void;
  close(): void;
}

export async function observe(
  policy: Config,
  store: Store,
  customers: NodeCustomers,
  log: Logger,
): Promise<Observation> {
  const inspector = new LocalInspector(policy, store, customers, log);
  const port =
    cluster.isPrimary && policy.admin
      ? await AdminPort.open(policy.admin, inspector, log)
      : undefined;
  const useToken = ({ admin }: Config): void => {
    // A port stays open until a restart, so a policy without one must not take its token away.
    if (cluster.isWorker) tellSupervisor({ admin });
    else if (port && admin) port.token = admin.token;
  };
  if (cluster.isWorker) answerSupervisor(inspector, log);
  useToken(policy);
  return {
    observer: inspector.observer,
    port: port && controlsOf(port, () => true),
    usePolicy(next) {
      inspector.usePolicy(next);
      useToken(next);
    },
    reloaded: (succeeded) => inspector.metrics.reloaded(succeeded),
    close() {
      port?.close();
      inspector.close();
    },
  };
}

/** In the supervisor, before it starts any worker. */
export async function openForWorkers(admin: Admin, log: Logger): Promise<OpenPort> {
  const inspector = new WorkerInspector();
  const port = await AdminPort.open(admin, inspector, log);
  cluster.on('fork', (worker) =>
    inspector.add(worker, ({ token }) => {
      port.token = token;
    }),
  );
  return controlsOf(port, () => inspector.size > 0);
}

function controlsOf(port: AdminPort, canServe: () => boolean): OpenPort {
  return {
    url: port.url,
    setServing(serving) {
      port.isReady = () => serving && canServe();
    },
    close: () => port.close(),
  };
}
