import { type DraftLimit, Names, slug } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { always, type Choices, chain, mapOutcomes, simplified } from '../selection/choices.ts';
import { INEXACT, type Scope, scopeOf } from '../selection/scope.ts';
import { oneOrAll } from '../selection/written-match.ts';
import type { Access } from './access.ts';
import { type Counter, Counters } from './counters.ts';
import type { Consumer, Declared, Plugin, Route } from './declared.ts';
import { type OwnNumbers, ownNumbersOf } from './own-numbers.ts';
import { Instances } from './precedence.ts';
import { LIMITERS } from './quota.ts';
import type { RouteTable } from './router.ts';
import { routesIn } from './router.ts';
import { syncOf } from './store.ts';

/** The limits of both plugins. Each has its own precedence, so a request may meet one instance of each. */
export class KongLimits {
  readonly limits: DraftLimit[] = [];
  /** Each consumer's `limits`. */
  readonly ofConsumers = new Map<Consumer, Map<string, unknown>>();
  /** The instances that count a request before its key is checked. */
  private readonly beforeSignIn = new Set<Plugin>();
  private readonly names = new Names();
  private readonly routes: readonly Route[];

  constructor(
    private readonly table: RouteTable,
    declared: Declared,
    private readonly access: Access,
    private readonly findings: Findings,
  ) {
    this.routes = routesIn(table);
    for (const name of LIMITERS) {
      const instances = new Instances(declared.plugins.filter((plugin) => plugin.name === name));
      this.add(new Counters(instances, declared.consumers.items, access, findings));
    }
  }

  get limitsGuesses(): boolean {
    return this.beforeSignIn.size > 0;
  }

  private add(counters: Counters): void {
    for (const plugin of this.routes.flatMap((route) => counters.beforeSignInOn(route) ?? []))
      this.beforeSignIn.add(plugin);
    const keyed = this.routes.filter((route) => this.access.readsKeys(route));
    const folded = new Map<Consumer, OwnNumbers>();
    for (const consumer of counters.withOwnInstance.filter(
      (each) => this.access.credentialCount(each) > 0,
    )) {
      const numbers = ownNumbersOf(consumer, keyed, counters);
      if (numbers) folded.set(consumer, numbers);
    }
    const apart = counters.withOwnInstance.filter((consumer) => !folded.has(consumer));
    const byRoute = new Map(
      this.routes.map((route) => [route, simplified(counters.on(route, apart))]),
    );
    const all = [...new Set([...byRoute.values()].flat().flatMap(({ outcome }) => outcome ?? []))];
    const order = new Map(counters.instances.all.map((plugin, i) => [plugin, i]));
    all.sort((a, b) => (order.get(a.plugin) ?? 0) - (order.get(b.plugin) ?? 0));

    for (const counter of all) {
      const scope = this.scope(counter, byRoute);
      if (scope) this.write(counter, scope, nameOf(counter, all), folded);
    }
    this.reportShared(all);
    this.reportIdle(counters);
  }

  private scope(
    counter: Counter,
    byRoute: ReadonlyMap<Route, Choices<Counter | undefined>>,
  ): Scope | undefined {
    // A request with no route gets a 404 before any limit, so it may go whichever way reads best.
    const { route, service } = counter.plugin;
    const scopes = (route || service ? [false] : [false, true]).map((ifUnrouted) =>
      scopeOf(
        chain(this.table, (routePath) =>
          routePath
            ? simplified(
                mapOutcomes(byRoute.get(routePath.route) ?? [], (each) => each === counter),
              )
            : always(ifUnrouted),
        ),
        true,
      ),
    );
    const length = (scope: Scope | undefined): number => JSON.stringify(scope?.keys ?? '').length;
    return scopes[0] && scopes.toSorted((a, b) => length(a) - length(b))[0];
  }

  private write(
    counter: Counter,
    scope: Scope,
    stem: string,
    folded: ReadonlyMap<Consumer, OwnNumbers>,
  ): void {
    const { plugin, quota, by } = counter;
    if (!scope.isExact) this.findings.lose(plugin.entity.place, INEXACT);
    for (const [period, rate] of quota.rates) {
      const name = this.names.take(quota.rates.size > 1 ? `${stem}-${period}` : stem);
      const settings = {
        rate,
        algorithm: quota.algorithm,
        by: by.join() === 'ip' ? undefined : oneOrAll(by),
        ...syncOf(plugin),
        ...scope.keys,
      };
      const origin = `${plugin.name} at ${plugin.entity.place}`;
      const limit = { name, origin, settings, refusal: quota.refusal };
      this.limits.push(limit);
      if (this.beforeSignIn.has(plugin) && !by.includes('ip')) this.limitGuesses(limit, plugin);
      for (const [consumer, numbers] of folded) {
        const own = numbers.get(counter)?.quota.rates;
        if (!own || own.get(period) === rate) continue;
        const changes = this.ofConsumers.get(consumer) ?? new Map<string, unknown>();
        changes.set(name, own.has(period) ? { rate: own.get(period) } : 'unlimited');
        this.ofConsumers.set(consumer, changes);
      }
    }
  }

  /** A request with a wrong key is charged only to limits by address, so any other limit gets a copy by address. */
  private limitGuesses(limit: DraftLimit, { entity }: Plugin): void {
    const except = oneOrAll([limit.settings.except ?? [], { caller: 'known' }].flat());
    const name = this.names.take(`${limit.name}-guesses`);
    this.limits.push({ ...limit, name, settings: { ...limit.settings, by: undefined, except } });
    this.findings.lose(
      entity.place,
      'Kong counted requests with a wrong key here too, and the policy counts those apart, by address',
    );
  }

  /** Kong files a count under the namespace, or else under the route and service, whatever the numbers. */
  private reportShared(all: readonly Counter[]): void {
    const firsts = new Map<string, Plugin>();
    for (const { plugin, quota, label } of all) {
      const namespace = plugin.config.text('namespace');
      const isOwn = label === 'by-consumer' || plugin.name !== 'rate-limiting';
      if (namespace === undefined ? isOwn : plugin.consumer && label === 'by-consumer') continue;
      for (const period of quota.rates.keys()) {
        const id = JSON.stringify([
          namespace ?? [plugin.route?.name, plugin.service?.name],
          label,
          period,
        ]);
        const first = firsts.get(id) ?? plugin;
        firsts.set(id, first);
        if (first !== plugin)
          this.findings.lose(
            plugin.entity.place,
            `in Kong this shares its count with ${first.entity.place}, and in the policy each has its own`,
          );
      }
    }
  }

  private reportIdle({ instances, withOwnInstance }: Counters): void {
    const met = new Set<Plugin | undefined>();
    for (const route of this.routes) {
      met.add(instances.for(route));
      if (!this.access.readsKeys(route)) continue;
      const callers = withOwnInstance.filter(
        (each) => this.access.credentialCount(each) > 0 || each === this.access.anonymousOn(route),
      );
      for (const consumer of callers) met.add(instances.for(route, consumer));
    }
    for (const { entity } of instances.all.filter((plugin) => !met.has(plugin))) {
      this.findings.note(
        entity.place,
        'no route or key in the policy leads to this instance, so it has no limit',
      );
    }
  }
}

function nameOf({ plugin, label }: Counter, all: readonly Counter[]): string {
  const { route, service, consumer, group, entity } = plugin;
  const owners = [route ?? service, consumer ?? group].flatMap((owner) => owner?.name ?? []);
  const stem = slug(entity.text('instance_name') ?? owners.join('-')) || 'default';
  const hasSiblings = all.filter((other) => other.plugin === plugin).length > 1;
  return hasSiblings ? `${stem}-${label}` : stem;
}
