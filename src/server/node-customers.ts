import type { Config } from '../config/config.ts';
import { SetupError } from '../core/setup-error.ts';
import { isInFleet } from '../core/store-roles.ts';
import { LiveCustomers } from '../customers/live-customers.ts';
import { LiveDirectory } from '../customers/live-directory.ts';
import { displacedTenants, strandedNumbers, strandedPlans } from '../customers/plans.ts';
import { UsageHistory } from '../customers/usage-history.ts';
import { FleetReports } from '../observe/fleet-reports.ts';
import type { Logger } from '../observe/log.ts';
import type { NodeStore } from './node-store.ts';
import { version } from './version.ts';

/** What a serving process keeps beside its limits: customers, their usage, and other nodes' reports. */
export class NodeCustomers {
  private running: Config | undefined = undefined;
  history: UsageHistory | undefined = undefined;
  /** Like the history, it is kept only where an admin port may read it. */
  reports: FleetReports | undefined = undefined;

  private constructor(
    readonly live: LiveCustomers,
    private readonly nodeStore: NodeStore,
  ) {}

  static async open(
    policy: Config,
    nodeStore: NodeStore,
    nodeName: string,
    log: Logger,
  ): Promise<NodeCustomers> {
    const { store, maps } = nodeStore;
    const customers = new NodeCustomers(new LiveCustomers(await maps.open('customers')), nodeStore);
    if (policy.admin || isInFleet(store)) {
      const isWanted = (): boolean =>
        Boolean(customers.running?.directory.hasKeys || customers.running?.tokens?.tenantClaim);
      customers.history = await UsageHistory.open(maps, isWanted, (err) =>
        log.error({ err }, 'cannot keep the usage history'),
      );
      customers.reports = new FleetReports(store, version, nodeName);
    }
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
    const { live, history, nodeStore, reports } = this;
    const directory = new LiveDirectory(
      policy.directory,
      [...policy.rules, ...policy.queues],
      live,
      history?.counter,
      nodeStore.declare,
    );
    this.running = { ...policy, directory };
    if (reports) reports.policyHash = policy.hash;
    reports?.publish();
    return this.running;
  }

  async close(): Promise<void> {
    await Promise.all([this.history?.close(), this.reports?.close()]);
  }
}
