import cluster, { type Worker } from 'node:cluster';
import { once } from 'node:events';
import type { Config } from '../config/config.ts';
import type { Logger } from '../observe/log.ts';
import type { PassedSocket } from '../transport/listen.ts';
import type { SupervisorPort } from './admin.ts';
import { loadAdmin } from './role.ts';

const FIRST_RESTART_MS = 200;
const LONGEST_RESTART_MS = 10_000;

/** The variable that tells a worker whether its supervisor has an admin port. */
export const HAS_ADMIN_PORT = 'WEIRGATE_SUPERVISOR_HAS_ADMIN_PORT';
/** The message that asks a worker to reload. */
export const RELOAD = 'reload';

/**
 * Runs the present command again in several processes, which share its ports, and replaces any
 * that ends. Each of these workers runs a `Server`, and is a node of the fleet.
 */
export class Supervisor {
  private readonly workers = new Set<Worker>();
  private replacesWorkers = false;
  private restartMs = FIRST_RESTART_MS;
  private readonly restarts = new Set<NodeJS.Timeout>();

  private constructor(
    private readonly admin: SupervisorPort | undefined,
    private readonly log: Logger,
  ) {}

  /** Gives undefined if the first worker could not start. That worker has then said why. */
  static async start(
    policy: Config,
    log: Logger,
    passedSocket?: PassedSocket,
  ): Promise<Supervisor | undefined> {
    // Each worker gets the socket under the same number, and accepts from it for itself.
    if (passedSocket) cluster.setupPrimary({ stdio: [0, 1, 2, passedSocket.fd, 'ipc'] });
    const admin = policy.admin && (await (await loadAdmin()).openSupervisorPort(policy.admin, log));
    const supervisor = new Supervisor(admin, log);
    // One goes first, so that a busy port or a wrong password is reported once.
    const addresses = await supervisor.startWorker();
    if (addresses === undefined) {
      admin?.port.close();
      return undefined;
    }
    supervisor.replacesWorkers = true;
    await Promise.all(Array.from({ length: policy.workers - 1 }, () => supervisor.startWorker()));
    if (admin) admin.port.isServing = true;
    log.info({ ...addresses, admin: admin?.port.url, workers: policy.workers }, 'listening');
    return supervisor;
  }

  /** Asks each worker to read the policy file again. */
  reload(): void {
    for (const worker of this.workers) if (worker.isConnected()) worker.send(RELOAD);
  }

  /** Passes the signal on to each worker, and waits until all have drained. */
  async stop(signal: NodeJS.Signals): Promise<void> {
    if (this.admin) this.admin.port.isServing = false;
    this.log.info({ signal }, 'draining');
    this.replacesWorkers = false;
    for (const timer of this.restarts) clearTimeout(timer);
    const exits = [...this.workers].map((worker) => once(worker, 'exit'));
    for (const worker of this.workers) worker.process.kill(signal);
    await Promise.all(exits);
    this.admin?.port.close();
    this.log.info('stopped');
  }

  /** Gives the addresses that the worker listens at, or undefined if it ended first. */
  private startWorker(): Promise<object | undefined> {
    const worker = cluster.fork({ [HAS_ADMIN_PORT]: this.admin !== undefined });
    this.workers.add(worker);
    this.admin?.addWorker(worker);
    worker.on('error', (err) => this.log.error({ err }, 'a worker failed'));
    return new Promise((resolve) => {
      // Its other messages are objects, and are for the admin port.
      worker.on('message', (sent) => typeof sent === 'string' && resolve(JSON.parse(sent)));
      worker.once('exit', (code, signal) => {
        this.workers.delete(worker);
        resolve(undefined);
        if (this.replacesWorkers) this.replace(worker, code, signal);
      });
    });
  }

  /** Waits twice as long each time, until a replacement manages to start. */
  private replace({ process: { pid } }: Worker, code: number, signal: string): void {
    this.log.error({ worker: pid, code, signal }, 'a worker ended, and will be replaced');
    const timer = setTimeout(async () => {
      this.restarts.delete(timer);
      if (await this.startWorker()) this.restartMs = FIRST_RESTART_MS;
    }, this.restartMs);
    this.restarts.add(timer);
    this.restartMs = Math.min(this.restartMs * 2, LONGEST_RESTART_MS);
  }
}
