import { hostname } from 'node:os';
import type { Config } from '../config/config.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Logger } from '../observe/log.ts';
import type { AdminTarget, NodeAdmin } from './admin.ts';

/** All that differs between a server that runs alone and one that is a supervisor's worker. */
export interface Role {
  /** The name that the fleet knows this node by. Workers share their supervisor's. */
  readonly nodeName: string;
  /** Throws a SetupError if a server in this role cannot start with the policy. */
  checkPolicy(policy: Config): void;
  /** Undefined if there is no admin port. */
  openAdmin(subject: AdminTarget): Promise<NodeAdmin | undefined>;
  listening(addresses: object): void;
  draining(signal: string | undefined): void;
  stopped(): void;
}

/** What a worker knows of its supervisor. */
export interface SupervisorLink {
  readonly pid: number;
  /** The worker's own policy may be newer than the one that the supervisor started with. */
  readonly hasAdminPort: boolean;
  send(message: string): void;
}

/** Only a node with an admin port pays for loading it and prom-client. */
export const loadAdmin = (): Promise<typeof import('./admin.ts')> => import('./admin.ts');

/** A server that has its own admin port, and logs its own start and stop. */
export function standaloneRole(pid: number, log: Logger): Role {
  return {
    nodeName: `${hostname()} ${pid}`,
    checkPolicy() {},
    async openAdmin(subject) {
      const { admin } = subject.policy;
      return admin && (await loadAdmin()).openOwnPort(admin, subject);
    },
    listening: (addresses) => log.info(addresses, 'listening'),
    draining: (signal) => log.info({ signal }, 'draining'),
    stopped: () => log.info('stopped'),
  };
}

/** A server whose supervisor has the admin port, and logs the start and stop of all its workers. */
export function workerRole(supervisor: SupervisorLink): Role {
  return {
    nodeName: `${hostname()} ${supervisor.pid}`,
    checkPolicy({ store }) {
      if (store !== undefined) return;
      throw new SetupError([
        'a worker cannot start without store: restore it, or restart the gateway',
      ]);
    },
    openAdmin: async (subject) =>
      supervisor.hasAdminPort ? (await loadAdmin()).joinSupervisorPort(subject) : undefined,
    listening: (addresses) => supervisor.send(JSON.stringify(addresses)),
    draining() {},
    stopped() {},
  };
}
