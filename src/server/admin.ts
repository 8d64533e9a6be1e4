// Joins a node to its admin port, which is either its own or its supervisor's.
import type { Worker } from 'node:cluster';
import { AdminPort } from '../admin/admin-port.ts';
import { LocalInspector } from '../admin/local-inspector.ts';
import { WorkerInspector } from '../admin/worker-inspector.ts';
import { answerSupervisor, tellSupervisor } from '../admin/worker-link.ts';
import type { Admin, Config } from '../config/config.ts';
import type { Observer } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import type { Logger } from '../observe/log.ts';
import type { NodeCustomers } from './node-customers.ts';

/** The parts of a node that the admin port shows and changes. */
export interface AdminSubject {
  readonly policy: Config;
  readonly store: Store;
  readonly customers: NodeCustomers;
  readonly log: Logger;
}

/** The admin port, as the process that serves it sees it. */
interface OpenPort {
  readonly url: string;
  /** Says whether the node has started, and is not yet draining. */
  setServing(serving: boolean): void;
  close(): void;
}

export interface SupervisorPort extends OpenPort {
  addWorker(worker: Worker): void;
}

/** What a process that serves traffic does for the admin port. */
export interface NodeAdmin {
  readonly observer: Observer;
  /** Undefined in a worker, whose supervisor has the port. */
  readonly port?: OpenPort;
  usePolicy(policy: Config): void;
  reloaded(succeeded: boolean): void;
  close(): void;
}

export async function openOwnPort(settings: Admin, subject: AdminSubject): Promise<NodeAdmin> {
  const { policy, store, customers, log } = subject;
  const inspector = new LocalInspector(policy, store, customers, log);
  const port = await AdminPort.open(settings, inspector, log).catch((error: unknown) => {
    inspector.close();
    throw error;
  });
  return {
    ...nodeAdminOf(inspector, ({ admin }) => {
      // A port stays open until a restart, so a policy without one must not take its token away.
      if (admin) port.token = admin.token;
    }),
    port: controlsOf(port, () => customers.live.map.isLoaded),
    close() {
      port.close();
      inspector.close();
    },
  };
}

/** In a worker: answers the questions that reach the supervisor's port. */
export function joinSupervisorPort({ policy, store, customers, log }: AdminSubject): NodeAdmin {
  const inspector = new LocalInspector(policy, store, customers, log);
  const sendSettings = ({ admin }: Config): void => tellSupervisor({ admin });
  answerSupervisor(inspector, log);
  sendSettings(policy);
  return nodeAdminOf(inspector, sendSettings);
}

/** In the supervisor, before it starts any worker. */
export async function openSupervisorPort(settings: Admin, log: Logger): Promise<SupervisorPort> {
  const inspector = new WorkerInspector();
  const port = await AdminPort.open(settings, inspector, log);
  return {
    ...controlsOf(port, () => inspector.size > 0),
    addWorker: (worker) =>
      inspector.add(worker, ({ token }) => {
        port.token = token;
      }),
  };
}

function nodeAdminOf(inspector: LocalInspector, onPolicy: (policy: Config) => void): NodeAdmin {
  return {
    observer: inspector.observer,
    usePolicy(next) {
      inspector.usePolicy(next);
      onPolicy(next);
    },
    reloaded: (succeeded) => inspector.metrics.reloaded(succeeded),
    close: () => inspector.close(),
  };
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
