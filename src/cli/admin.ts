import cluster from 'node:cluster';
import type { Store } from '../core/store.ts';
import type { FrontListener } from '../http/listener.ts';
import { AdminPort } from '../observe/admin/admin-port.ts';
import { Probe } from '../observe/admin/probe.ts';
import { answerSupervisor, tellSupervisor } from '../observe/admin/worker-link.ts';
import { Workforce } from '../observe/admin/workforce.ts';
import type { Logger } from '../observe/log.ts';
import type { Admin, Policy } from '../policy/policy.ts';

/** The admin port, as the process that serves it sees it. */
export interface OpenPort {
  readonly url: string;
  /** Whether the node has started, and is not yet draining. */
  setServing(serving: boolean): void;
  close(): void;
}

/** What a process that serves traffic does for the admin port. */
export interface Observation {
  /** For the front, in place of the plain ones. */
  readonly store: Store;
  readonly listener: FrontListener;
  /** Undefined in a worker, whose supervisor has it. */
  readonly port: OpenPort | undefined;
  usePolicy(policy: Policy): void;
  reloaded(succeeded: boolean): void;
  close(): void;
}

export async function observe(
  policy: Policy,
  store: Store,
  listener: FrontListener,
  log: Logger,
): Promise<Observation> {
  const probe = new Probe(policy, store, log);
  const port =
    cluster.isPrimary && policy.admin ? await AdminPort.open(policy.admin, probe, log) : undefined;
  const useToken = ({ admin }: Policy): void => {
    // A port stays open until a restart, so a policy without one must not take its token away.
    if (cluster.isWorker) tellSupervisor({ admin });
    else if (port && admin) port.token = admin.token;
  };
  if (cluster.isWorker) answerSupervisor(probe, log);
  useToken(policy);
  return {
    store: probe.tappedStore(),
    listener: probe.listenerWith(listener),
    port: port && controlsOf(port, () => true),
    usePolicy(next) {
      probe.usePolicy(next);
      useToken(next);
    },
    reloaded: (succeeded) => probe.metrics.reloaded(succeeded),
    close() {
      port?.close();
      probe.close();
    },
  };
}

/** In the supervisor, before it starts any worker. */
export async function openForWorkers(admin: Admin, log: Logger): Promise<OpenPort> {
  const workforce = new Workforce();
  const port = await AdminPort.open(admin, workforce, log);
  cluster.on('fork', (worker) =>
    workforce.add(worker, ({ token }) => {
      port.token = token;
    }),
  );
  return controlsOf(port, () => workforce.size > 0);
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
