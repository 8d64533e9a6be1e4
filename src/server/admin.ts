// Joins a node to its admin port, which is either its own or its supervisor's.
import type { Worker } from 'node:cluster';
import { AdminPort } from '../admin/admin-port.ts';
import { NodeInspector } from '../admin/node-inspector.ts';
import { AllWorkers } from '../admin/workers/all-workers.ts';
import { openWorkerPort } from '../admin/workers/worker-port.ts';
import type { Admin, Config } from '../config/config.ts';
import type { Observer } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import type { Logger } from '../observe/log.ts';
import type { NodeCustomers } from './node-customers.ts';

/** The parts of a node that the admin port shows and changes. */
export interface AdminTarget {
  readonly policy: Config;
  readonly store: Store;
  readonly customers: NodeCustomers;
  readonly log: Logger;
}

export interface SupervisorPort {
  readonly port: AdminPort;
  addWorker(worker: Worker): void;
}

/** What a process that serves traffic does for the admin port. */
export interface NodeAdmin {
  readonly observer: Observer;
  /** Undefined in a worker, whose supervisor has the port. */
  readonly port?: AdminPort;
  usePolicy(policy: Config): void;
  reloaded(succeeded: boolean): void;
  close(): void;
}

export async function openOwnPort(settings: Admin, subject: AdminTarget): Promise<NodeAdmin> {
  const { admin, port } = await inspect(
    subject,
    (node) => AdminPort.open(settings, node, subject.log),
    (opened, next) => {
      // A port stays open until a restart, so a policy without one must not take its tokens away.
      if (next) opened.tokens = next.tokens;
    },
  );
  return { ...admin, port };
}

/** In a worker: answers what reaches the supervisor's port. */
export async function joinSupervisorPort(subject: AdminTarget): Promise<NodeAdmin> {
  const { admin, port } = await inspect(
    subject,
    (node) => openWorkerPort(node, subject.log),
    (opened, next) => opened.tellSupervisor(next),
  );
  port.tellSupervisor(subject.policy.admin);
  return admin;
}

/** In the supervisor, before it starts any worker. */
export async function openSupervisorPort(settings: Admin, log: Logger): Promise<SupervisorPort> {
  const workers = new AllWorkers();
  const port = await AdminPort.open(settings, workers, log);
  return {
    port,
    addWorker: (worker) =>
      workers.add(worker, ({ tokens }) => {
        port.tokens = tokens;
      }),
  };
}

/** Starts to watch this process, and opens a port to it. */
async function inspect<Port extends { close(): void }>(
  { policy, store, customers, log }: AdminTarget,
  open: (node: NodeInspector) => Promise<Port>,
  onSettings: (port: Port, settings: Admin | undefined) => void,
): Promise<{ admin: NodeAdmin; port: Port }> {
  const inspector = new NodeInspector(policy, store, customers, log);
  const port = await open(inspector).catch((error: unknown) => {
    inspector.close();
    throw error;
  });
  const admin: NodeAdmin = {
    observer: inspector.observer,
    usePolicy(next) {
      inspector.usePolicy(next);
      onSettings(port, next.admin);
    },
    reloaded: (succeeded) => inspector.metrics.reloaded(succeeded),
    close() {
      port.close();
      inspector.close();
    },
  };
  return { admin, port };
}
