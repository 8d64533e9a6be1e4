import type { Config } from '../config/config.ts';
import { ReplicatedMap } from '../core/replicated-map.ts';
import { SetupError } from '../core/setup-error.ts';
import { isInFleet, replicatedMapOf } from '../core/store-roles.ts';
import { LiveCustomers } from '../customers/live-customers.ts';
import { LiveDirectory } from '../customers/live-directory.ts';
import { displacedTenants, strandedNumbers, strandedPlans } from '../customers/plans.ts';
import { FleetReports } from '../observe/fleet-reports.ts';
import type { Logger } from '../observe/log.ts';
import { NodeDatabase } from './node-database.ts';
import type { NodeStore } from './node-store.ts';
import { version } from './version.ts';

/** What a serving process keeps beside its limits: customers, their usage, and other nodes' reports. */
export class NodeCustomers {
  private running: Config | undefined = undefined;
  /** Like usage, it is kept only where an admin port may read it. */
  reports: FleetReports | undefined = undefined;

  private constructor(
    readonly live: LiveCustomers,
    /** Undefined in a fleet that has none. */
    readonly database: NodeDatabase | undefined,
    private readonly nodeStore: NodeStore,
  ) {}

  static async open(
    policy: Config,
    nodeStore: NodeStore,
    nodeName: string,
    log: Logger,
  ): Promise<NodeCustomers> {
    const { store } = nodeStore;
    const bans = replicatedMapOf(store, 'caller-bans');
    // Expiry goes by the store's clock, which a fleet shares.
    const live = new LiveCustomers(new ReplicatedMap(bans.clock, bans.jumpInDoubt), bans);
    const customers = new NodeCustomers(
      live,
      await NodeDatabase.open(policy, live.map, nodeStore, log),
      nodeStore,
    );
    if (policy.admin || policy.database || isInFleet(store))
      customers.reports = new FleetReports(store, version, nodeName);
    const problems = await strandedPlans(customers.live, policy);
    if (problems.length > 0) log.warn({ problems }, 'some customers have the ordinary numbers');
    return customers;
  }

  /** Throws if a policy would take away customers' plans or own numbers. */
  async check(next: Config): Promise<void> {
    const { live, running } = this;
    const problems = await strandedPlans(live, next, running);
    if (running) {
      problems.push(
        ...displacedTenants(live, next.directory, (running.directory as LiveDirectory).listed),
        ...(await strandedNumbers(live, next, running)),
      );
    }
    if (problems.length > 0) throw new SetupError(problems);
  }

  /** Gives the policy with every customer, for the fronts to use from now on. */
  use(policy: Config): Config {
    const { live, database, nodeStore, reports } = this;
    const directory = new LiveDirectory(
      policy.directory,
      [...policy.rules, ...policy.queues],
      live,
      reports && database?.usage.counter,
      nodeStore.declare,
    );
    this.running = { ...policy, directory };
    if (reports) reports.policyHash = policy.hash;
    reports?.publish();
    return this.running;
  }

  async close(): Promise<void> {
    await Promise.all([this.database?.close(), this.reports?.close()]);
  }
}
