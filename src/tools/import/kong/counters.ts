import { slug } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { always, type Choices, mapOutcomes } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { is } from '../selection/pattern.ts';
import type { Access, Caller } from './access.ts';
import type { Consumer, Plugin, Route } from './declared.ts';
import type { Instances } from './precedence.ts';
import { type Quota, quotaOf } from './quota.ts';

/** What one instance counts under one kind of key. It becomes a limit for each of its periods. */
export interface Counter {
  readonly plugin: Plugin;
  readonly quota: Quota;
  readonly by: readonly string[];
  /** What tells it from the instance's other counters. */
  readonly label: string;
}

/** Finds the counter that each request meets, among the instances of one plugin. */
export class Counters {
  private readonly quotas: Map<Plugin, Quota>;
  private readonly ofHolders = new Map<Plugin, Choices<Counter>>();
  private readonly known = new Map<string, Counter>();
  private readonly someHoldSeveral: boolean;
  /** The consumers that have an instance of their own, or belong to a group that has one. */
  readonly withOwnInstance: readonly Consumer[];

  constructor(
    readonly instances: Instances,
    consumers: readonly Consumer[],
    private readonly access: Access,
    private readonly findings: Findings,
  ) {
    this.quotas = new Map(instances.all.map((plugin) => [plugin, quotaOf(plugin, findings)]));
    this.someHoldSeveral = consumers.some((each) => access.credentialCount(each) > 1);
    this.withOwnInstance = instances.withOwnInstanceAmong(consumers);
  }

  /** For the holder of a key, on a route that reads them. */
  ofHolder(route: Route, consumer?: Consumer): Choices<Counter | undefined> {
    return this.of(route, 'holder', consumer);
  }

  /** `apart` are the consumers who may meet another counter than the rest. */
  on(route: Route, apart: readonly Consumer[]): Choices<Counter | undefined> {
    return this.access.byCaller(route, apart, (caller, consumer) =>
      this.of(route, caller, consumer),
    );
  }

  /** The instance that counts a route's requests before Kong knows who sent them, if one does. */
  beforeSignInOn(route: Route): Plugin | undefined {
    const plugin = this.instances.for(route);
    return plugin && this.access.runsBeforeSignIn(plugin, route) ? plugin : undefined;
  }

  private of(route: Route, caller: Caller, consumer?: Consumer): Choices<Counter | undefined> {
    if (caller !== 'nobody' && this.beforeSignInOn(route)) return this.of(route, 'nobody');
    const plugin = this.instances.for(route, consumer);
    if (caller !== 'holder') this.reportOtherAuth(route, plugin);
    if (!plugin) return always(undefined);
    const quota = this.quotas.get(plugin) as Quota;
    // With thousands of consumers and routes, the usual case is worth remembering.
    if (
      caller !== 'holder' ||
      quota.identifiers.some((each) => each === 'route' || each === 'service')
    ) {
      return this.choicesOf(plugin, quota, route, caller);
    }
    const choices = this.ofHolders.get(plugin) ?? this.choicesOf(plugin, quota, route, caller);
    this.ofHolders.set(plugin, choices);
    return choices;
  }

  private choicesOf(plugin: Plugin, quota: Quota, route: Route, caller: Caller): Choices<Counter> {
    const onPath =
      quota.path === undefined ? [] : [{ when: where('path', [is(quota.path)]), outcome: true }];
    return mapOutcomes([...onPath, ...always(false)], (isOnPath) => {
      const parts = quota.identifiers.map((each) =>
        this.partOf(each, plugin, route, caller, isOnPath),
      );
      const keyed = [...new Set(parts.flatMap(({ by }) => by ?? []))];
      const label = slug(parts.map(({ label }) => label).join('-'));
      return this.intern({ plugin, quota, by: keyed.length > 0 ? keyed : ['global'], label });
    });
  }

  /** Kong counts by address wherever it lacks the identifier. */
  private partOf(
    identifier: string,
    plugin: Plugin,
    route: Route,
    caller: Caller,
    isOnPath: boolean,
  ): { by?: string; label: string } {
    const { place } = plugin.entity;
    const address = { by: 'ip', label: 'by-ip' };
    const { jwt } = this.access;
    const holder = { by: jwt ? `jwt:${jwt.claim}` : 'consumer', label: 'by-consumer' };
    switch (identifier) {
      case 'service':
        return route.service ? { label: route.service.name } : address;
      case 'route':
        return { label: route.name };
      case 'header':
        return { by: `header:${this.quotas.get(plugin)?.header}`, label: 'by-header' };
      case 'path':
        return isOnPath ? { label: 'path' } : address;
      case 'consumer':
        if (caller === 'anonymous') return { label: this.access.anonymousOn(route)?.name ?? '' };
        if (caller === 'holder' && jwt && this.someHoldSeveral) {
          this.findings.lose(
            place,
            "in Kong a consumer's jwt_secrets share a count, and in the policy each has its own",
          );
        }
        return caller === 'holder' ? holder : address;
      case 'credential':
        if (caller === 'holder' && !jwt && this.someHoldSeveral) {
          this.findings.lose(
            place,
            "Kong counts each key apart, and in the policy a consumer's keys share a bucket",
          );
        }
        return caller === 'holder' ? holder : address;
      case 'consumer-group':
        if (plugin.group) return { label: plugin.group.name };
        this.findings.lose(
          place,
          'this counts by consumer, and not by group: give each group a tenant',
        );
        return caller === 'holder' ? holder : address;
      default:
        return address;
    }
  }

  /** Instances are one if they share a namespace, or differ only in the consumer that they count. */
  private intern(counter: Counter): Counter {
    const { plugin, quota, by, label } = counter;
    const { route, service, consumer, group, config } = plugin;
    const owner = by.some((part) => part === 'consumer' || part.startsWith('jwt:'))
      ? Boolean(consumer ?? group)
      : [consumer?.name, group?.name];
    const home = config.text('namespace') ?? [route?.name, service?.name, owner];
    const id = JSON.stringify([home, [...quota.rates], quota, label]);
    if (!this.known.has(id)) this.known.set(id, counter);
    return this.known.get(id) as Counter;
  }

  private reportOtherAuth(route: Route, general: Plugin | undefined): void {
    const auth = this.access.otherAuthOn(route);
    if (!auth) return;
    const cause = `${auth.name} is not imported`;
    if (
      general &&
      this.quotas.get(general)?.identifiers.some((each) => /^(consumer|credential)/.test(each))
    ) {
      this.findings.lose(
        general.entity.place,
        `${cause}, so its consumers are not counted by name: set jwt in the policy, or give them keys`,
      );
    }
    for (const consumer of this.withOwnInstance) {
      const own = this.instances.for(route, consumer);
      if (own && own !== general)
        this.findings.lose(
          own.entity.place,
          `${cause}, so this does not apply to those who sign in with it`,
        );
    }
  }
}
