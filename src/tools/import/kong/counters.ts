import { slug } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { always, type Choices, mapOutcomes } from '../selection/choices.ts';
import { type Condition, methodIn, where } from '../selection/condition.ts';
import { is } from '../selection/pattern.ts';
import { type Access, ANONYMOUS } from './access.ts';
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

/** Who is calling, as Kong sees it on one route. */
type Caller = 'holder' | 'anonymous' | 'nobody';

/** Finds the counter that each request meets, among the instances of one plugin. */
export class Counters {
  private readonly quotas: Map<Plugin, Quota>;
  private readonly ofHolders = new Map<Plugin, Choices<Counter>>();
  private readonly conditions = new Map<string, Condition>();
  private readonly known = new Map<string, Counter>();
  private readonly someHoldSeveral: boolean;
  /** Those with an instance of their own, or of a group's. */
  readonly favoured: readonly Consumer[];

  constructor(
    readonly instances: Instances,
    consumers: readonly Consumer[],
    private readonly access: Access,
    private readonly findings: Findings,
  ) {
    this.quotas = new Map(instances.all.map((plugin) => [plugin, quotaOf(plugin, findings)]));
    this.someHoldSeveral = consumers.some((each) => access.credentialCount(each) > 1);
    const attached = new Set(
      instances.all.flatMap(({ consumer, group }) => consumer ?? group ?? []),
    );
    this.favoured = consumers.filter((each) =>
      [each, ...each.groups].some((who) => attached.has(who)),
    );
  }

  /** For the holder of a key, on a route that reads them. */
  ofHolder(route: Route, consumer?: Consumer): Choices<Counter | undefined> {
    return this.of(route, 'holder', consumer);
  }

  /** `apart` are the consumers who may meet another counter than the rest. */
  on(route: Route, apart: readonly Consumer[]): Choices<Counter | undefined> {
    if (!this.access.readsKeys(route)) return this.of(route, 'nobody');
    const anonymous = this.access.anonymousOn(route);
    const groups = new Map<Counter | undefined, Consumer[]>();
    for (const consumer of apart.filter((each) => this.access.credentialCount(each) > 0)) {
      const counter = this.ofHolder(route, consumer).at(-1)?.outcome;
      if (!groups.get(counter)?.push(consumer)) groups.set(counter, [consumer]);
    }
    const only = (
      condition: Condition,
      choices: Choices<Counter | undefined>,
    ): Choices<Counter | undefined> =>
      choices.map(({ when, outcome }) => ({ when: [...condition, ...when], outcome }));
    return [
      ...(this.access.skipsPreflights(route)
        ? only(methodIn(['OPTIONS']), this.of(route, 'nobody'))
        : []),
      ...(anonymous ? only(ANONYMOUS, this.of(route, 'anonymous', anonymous)) : []),
      ...[...groups.values()].flatMap((group) =>
        only(this.conditionOf(group), this.ofHolder(route, group[0])),
      ),
      ...this.ofHolder(route),
    ];
  }

  /** One object for each set of names, so that long lists need not be compared. */
  private conditionOf(group: readonly Consumer[]): Condition {
    const { jwt } = this.access;
    const names = group.flatMap((consumer) => jwt?.signersOf(consumer) ?? consumer.name);
    const id = JSON.stringify(names);
    const condition =
      this.conditions.get(id) ??
      where(
        jwt ? 'tenant' : 'consumer',
        names.map((name) => is(name)),
      );
    this.conditions.set(id, condition);
    return condition;
  }

  private of(route: Route, caller: Caller, consumer?: Consumer): Choices<Counter | undefined> {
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
    for (const consumer of this.favoured) {
      const own = this.instances.for(route, consumer);
      if (own && own !== general)
        this.findings.lose(
          own.entity.place,
          `${cause}, so this does not apply to those who sign in with it`,
        );
    }
  }
}
