// This folder joins the others into a running node: `Server` for a policy, `Supervisor` for several
// workers, and `EnvoyServer` for `weirgate envoy`. Flags and signals are left to cli/, so a test
// can run a server inside its own process.
import type { Config } from '../config/config.ts';
import { together } from '../core/observer.ts';
import { OneAtATime } from '../core/one-at-a-time.ts';
import { sleep } from '../core/sleep.ts';
import { FrontLog } from '../observe/front-log.ts';
import type { Logger } from '../observe/log.ts';
import { StoreLog } from '../observe/store-log.ts';
import type { PassedSocket } from '../transport/listen.ts';
import type { NodeAdmin } from './admin.ts';
import { Listeners } from './listeners/index.ts';
import { NodeCustomers } from './node-customers.ts';
import { type NodeStore, openNodeStore } from './node-store.ts';
import { type PolicySource, Reloader } from './reload.ts';
import { Resources } from './resources.ts';
import type { Role } from './role.ts';
import { stateFolderOf } from './state-folder.ts';
import { openTracing, standardTracing } from './tracing.ts';

export interface ServerOptions {
  readonly policy: Config;
  /** Where the policy came from. Without it there is nothing to reload. */
  readonly source?: PolicySource | undefined;
  readonly role: Role;
  readonly log: Logger;
  /** Where state goes when the policy's own folder cannot be written to. */
  readonly userStateDirectory?: string | undefined;
  /** Takes the place of the policy's `listen`. */
  readonly passedSocket?: PassedSocket | undefined;
}

export interface StopOptions {
  /** The signal that asked for the stop, for the log. */
  readonly signal?: string;
  /** Replaces the policy's `drainDelay`. */
  readonly drainDelayMs?: number | undefined;
  /** Replaces the policy's `drainTimeout`. */
  readonly drainTimeoutMs?: number;
}

/** What a node opens before it listens. All of its listeners share these. */
interface Parts {
  readonly nodeStore: NodeStore;
  readonly customers: NodeCustomers;
  readonly admin: NodeAdmin | undefined;
  readonly listeners: Listeners;
}

/** One node: its store, its customers, its admin port and its listeners. */
export class Server {
  /** Where it listens, by the name of each listener. The admin port is `admin`. */
  readonly addresses: Record<string, string | undefined> = {};
  private reloader: Reloader | undefined = undefined;
  private stopping: Promise<void> | undefined = undefined;
  /** Keeps a reload from using a store that a stop is closing. */
  private readonly changes = new OneAtATime();

  private constructor(
    private policy: Config,
    private readonly parts: Parts,
    private readonly resources: Resources,
    private readonly options: ServerOptions,
  ) {}

  /** Resolves once the node listens. If it cannot start, it closes all that it had opened. */
  static async start(options: ServerOptions): Promise<Server> {
    const { source, role, log, userStateDirectory, passedSocket } = options;
    role.checkPolicy(options.policy);
    const resources = new Resources();
    try {
      const frontLog = resources.add(new FrontLog(log));
      const tracer = resources.add(await openTracing(standardTracing(), log));
      const folder = stateFolderOf(options.policy.state, source?.file, userStateDirectory);
      const nodeStore = resources.add(await openNodeStore(options.policy, folder, log));
      const { store } = nodeStore;
      resources.add(new StoreLog(store, log));
      const customers = resources.add(
        await NodeCustomers.open(options.policy, nodeStore, role.nodeName, log),
      );
      const policy = customers.use(options.policy);
      const admin = resources.add(await role.openAdmin({ policy, store, customers, log }));
      const observer = together(
        frontLog,
        tracer && { tracer },
        admin?.observer,
        customers.reports?.refusals,
        customers.billing?.observer,
      );
      const listeners = resources.add(
        await Listeners.create({ policy, store, observer, log, passedSocket }),
      );

      const parts = { nodeStore, customers, admin, listeners };
      const server = new Server(policy, parts, resources, options);
      await server.listen();
      return server;
    } catch (error) {
      await resources.close();
      throw error;
    }
  }

  /** Reads the policy file again. One with errors is logged, and the running policy stays. */
  async reload(): Promise<void> {
    await this.reloader?.reload();
  }

  /** Lets running requests finish, and then closes everything. A later call waits for the first. */
  stop(options: StopOptions = {}): Promise<void> {
    this.stopping ??= this.drainAndClose(options);
    return this.stopping;
  }

  private async listen(): Promise<void> {
    const { admin, customers, listeners } = this.parts;
    const { source, role, log } = this.options;
    try {
      for (const listener of listeners.all) this.addresses[listener.name] = await listener.listen();
    } catch (error) {
      await this.drain(0);
      throw error;
    }
    this.addresses.admin = admin?.port?.url;
    const { reports } = customers;
    if (reports)
      reports.addresses = Object.fromEntries(
        Object.entries(this.addresses).flatMap(([name, url]) => (url ? [[name, url]] : [])),
      );
    this.reloader =
      source &&
      new Reloader(source, this.policy, log, {
        apply: (next) => this.changes.run(() => this.usePolicy(next)),
        reloaded(needsRestart) {
          admin?.reloaded(true);
          if (reports) [reports.reloadError, reports.needsRestart] = [null, needsRestart];
        },
        failed(error) {
          admin?.reloaded(false);
          if (reports) reports.reloadError = error;
        },
      });
    if (admin?.port) admin.port.isServing = true;
    role.listening(this.addresses);
  }

  /** Every part takes the new policy in the same turn of the event loop, or none does. */
  private async usePolicy(next: Config): Promise<void> {
    const { nodeStore, customers, admin, listeners } = this.parts;
    listeners.checkPolicy(next);
    await customers.check(next);
    await nodeStore.changeLimits(next, () => {
      this.policy = customers.use(next);
      listeners.usePolicy(this.policy);
      admin?.usePolicy(this.policy);
    });
  }

  private async drainAndClose(stop: StopOptions): Promise<void> {
    const { admin, listeners } = this.parts;
    const { role } = this.options;
    if (admin?.port) admin.port.isServing = false;
    role.draining(stop.signal);
    for (const listener of listeners.all) listener.retire();
    // Load balancers take a while to hear that this node is not ready, so it serves on meanwhile.
    await sleep(stop.drainDelayMs ?? this.policy.drainDelayMs);
    this.reloader?.close();
    await this.drain(stop.drainTimeoutMs ?? this.policy.drainTimeoutMs);
    await this.changes.run(() => this.resources.close());
    role.stopped();
  }

  private async drain(timeoutMs: number): Promise<void> {
    await Promise.all(this.parts.listeners.all.map((listener) => listener.drain(timeoutMs)));
  }
}
