// This folder is the only place where a node's fronts are joined to their transports.

import type { Config } from '../../config/config.ts';
import { SetupError } from '../../core/setup-error.ts';
import type { Logger } from '../../observe/log.ts';
import { type Budgets, createBudgets } from '../../transport/budgets.ts';
import { affordableSockets } from '../../transport/connection-limit.ts';
import type { PassedSocket } from '../../transport/listen.ts';
import { decisionApiListener } from './decision-api.ts';
import { httpListener } from './http.ts';
import type { Listener, Shared } from './listener.ts';

interface Options extends Omit<Shared, 'budgets'> {
  readonly log: Logger;
  /** Takes the place of the policy's `listen`. */
  readonly passedSocket: PassedSocket | undefined;
}

/** The fronts that a policy asks for, by the names of their settings. */
function frontsOf({ routes, forwardAuth, extProc, decisionApi }: Config): string[] {
  return Object.entries({ upstream: routes?.length, forwardAuth, extProc, decisionApi }).flatMap(
    ([name, isSet]) => (isSet ? [name] : []),
  );
}

/** The listeners of one node, which share its budgets. */
export class Listeners {
  private constructor(
    readonly all: readonly Listener[],
    private readonly budgets: Budgets,
    private readonly fronts: string,
  ) {}

  /** None has opened its port yet. Only a node that has `extProc` pays for loading protobuf. */
  static async create({ log, passedSocket, ...options }: Options): Promise<Listeners> {
    const { policy, observer } = options;
    const { maxConnections, maxBuffered, extProc, decisionApi } = policy;
    const [maxSockets, isSecure] = [
      affordableSockets(),
      (policy.tls ?? decisionApi?.tls) !== undefined,
    ];
    const budgets = createBudgets(observer, { maxConnections, maxBuffered, maxSockets, isSecure });
    const busy = budgets.connections.maxBusy;
    if (busy < (maxConnections ?? 0))
      log.warn({ busy }, 'the limit on open files is too low for maxConnections');

    const shared = { ...options, budgets };
    const all: Listener[] = [];
    if (policy.routes?.length || policy.forwardAuth) all.push(httpListener(shared, passedSocket));
    if (extProc) all.push((await import('./ext-proc.ts')).extProcListener(shared, extProc));
    if (decisionApi) all.push(decisionApiListener(shared, decisionApi));
    return new Listeners(all, budgets, frontsOf(policy).join(' and '));
  }

  /** Throws a SetupError if they cannot take this policy without a restart. */
  checkPolicy(next: Config): void {
    const fronts = frontsOf(next).join(' and ');
    if (fronts !== this.fronts)
      throw new SetupError([`a change from ${this.fronts} to ${fronts} needs a restart`]);
  }

  usePolicy(next: Config): void {
    this.budgets.bytes.capacity = next.maxBuffered;
    for (const listener of this.all) listener.usePolicy(next);
  }

  close(): void {
    for (const listener of this.all) listener.close();
  }
}
