import type { Config } from '../config/config.ts';
import { ReplicatedMap } from '../core/replicated-map.ts';
import { balancesOf, isInFleet, replicatedMapOf } from '../core/store-roles.ts';
import { currencyOf } from '../customers/billing/units.ts';
import type { Database } from '../customers/database/database.ts';
import { LiveCustomers } from '../customers/live-customers.ts';
import { LiveDirectory } from '../customers/live-directory.ts';
import {
  displacedTenants,
  strandedCredits,
  strandedNumbers,
  strandedPlans,
} from '../customers/plans.ts';
import { FleetReports } from '../observe/fleet-reports.ts';
import type { Logger } from '../observe/log.ts';
import { limitsOf } from '../policy/rule.ts';
import { BalanceFile } from '../stores/disk/balance-file.ts';
import { BalanceKeeper } from './balance-keeper.ts';
import { NodeBilling } from './node-billing.ts';
import { NodeDatabase } from './node-database.ts';
import type { NodeStore } from './node-store.ts';
import { RecordMover } from './record-mover.ts';
import { TemporaryRefusal } from './reload.ts';
import { Resources } from './resources.ts';
import { version } from './version.ts';

/** What a serving process keeps beside its limits: customers, their usage, and other nodes' reports. */
export class NodeCustomers {
  readonly live: LiveCustomers;
  readonly folder: string | undefined;
  /** Undefined in a fleet that has none. */
  database: NodeDatabase | undefined = undefined;
  /** Undefined where no admin port could read them. Usage is then counted only if a limit bills for it or is in money. */
  reports: FleetReports | undefined = undefined;
  /** Undefined without a database. */
  billing: NodeBilling | undefined = undefined;
  private balances: BalanceKeeper | undefined = undefined;
  private running: Config | undefined = undefined;
  private readonly resources = new Resources();

  private constructor(private readonly nodeStore: NodeStore) {
    this.folder = nodeStore.folder;
    const bans = replicatedMapOf(nodeStore.store, 'caller-bans');
    // Expiry goes by the store's clock, which a fleet shares.
    this.live = new LiveCustomers(new ReplicatedMap(bans.clock, bans.jumpInDoubt), bans);
  }

  static async open(
    policy: Config,
    nodeStore: NodeStore,
    nodeName: string,
    log: Logger,
  ): Promise<NodeCustomers> {
    const customers = new NodeCustomers(nodeStore);
    try {
      await customers.start(policy, nodeName, log);
    } catch (error) {
      await customers.close();
      throw error;
    }
    return customers;
  }

  /** Throws if a policy would take away customers' plans, own numbers or credits. It runs at the start and at each reload. */
  async check(next: Config): Promise<void> {
    const { live, running, database } = this;
    const { changes } = live;
    const listed = (running?.directory as LiveDirectory | undefined)?.listed;
    const problems = [
      ...(await strandedPlans(live, next)),
      ...(await strandedNumbers(live, next)),
      ...(database && !database.isAway
        ? await strandedCredits(live, database.database.spends, next)
        : []),
      ...(listed ? displacedTenants(live, next.directory, listed) : []),
    ];
    if (problems.length > 0) throw new TemporaryRefusal(problems, () => live.changes !== changes);
  }

  /** Gives the policy with every customer, for the fronts to use from now on. */
  use(policy: Config): Config {
    const { live, database, nodeStore, reports } = this;
    const isBilled =
      limitsOf(policy.rules).some(({ billing }) => billing) || live.withOwnNumbers.size > 0;
    const hasMoney = currencyOf(policy.rules) !== undefined;
    const callsModels = hasMoney || policy.rules.some(({ tokens }) => tokens);
    const directory = new LiveDirectory(
      policy.directory,
      [...policy.rules, ...policy.queues],
      live,
      reports || isBilled || hasMoney ? database?.usage.counter : undefined,
      nodeStore.declare,
      callsModels ? this.billing?.teamCosts : undefined,
    );
    this.running = { ...policy, directory };
    this.balances?.usePolicy(policy);
    this.billing?.usePolicy(policy);
    if (reports) reports.policyHash = policy.hash;
    reports?.publish();
    return this.running;
  }

  close(): Promise<void> {
    return this.resources.close();
  }

  private async start(policy: Config, nodeName: string, log: Logger): Promise<void> {
    const { live, nodeStore, resources } = this;
    const { store, disk, fleetId } = nodeStore;
    const opened = resources.add(await NodeDatabase.open(policy, live, nodeStore, log));
    this.database = opened;
    if (policy.store || policy.database) {
      const reached =
        opened && ((): Promise<Database> => opened.follower.catchUp().then(() => opened.database));
      await resources.add(new RecordMover(policy, nodeStore, live, reached, log)).start();
    }
    await this.check(policy);
    const source = balancesOf(store);
    if (source && (disk || opened)) {
      const file = disk && new BalanceFile(disk, `balances.${fleetId}`);
      this.balances = resources.add(new BalanceKeeper(source, file, opened?.archive, log));
      await this.balances.start();
    }
    this.billing = opened && resources.add(new NodeBilling(live, opened, store, log));
    if (policy.admin || policy.database || isInFleet(store))
      this.reports = resources.add(new FleetReports(store, version, nodeName));
  }
}
