// Decides for each plugin whether it is carried over, has no bearing, is reported or closes its routes.

import { abridged, type Findings } from '../findings.ts';
import { always, type Choices, chain } from '../selection/choices.ts';
import type { Access } from './access.ts';
import { ACCESS_RULES, type AccessRule } from './access-rules.ts';
import { type Declared, type Plugin, type Route, runsOver } from './declared.ts';
import { type DenyRules, EVERY_REQUEST, NO_REQUEST } from './deny-rules.ts';
import { type Kind, unknownFieldsProblem } from './fields.ts';
import { whyJwtIsLeftOut } from './jwt.ts';
import { hasOtherOrdering } from './ordering.ts';
import { Instances, reaches } from './precedence.ts';
import { LIMITERS } from './quota.ts';

/** These log, measure or cache. They neither stop a request nor send it elsewhere. */
const INERT =
  /^((file|http|tcp|udp|kafka)-log|syslog|loggly|datadog|statsd(-advanced)?|prometheus|zipkin|opentelemetry|app-dynamics|correlation-id|exit-transformer|proxy-cache(-advanced)?)$/;

/** These do not decide who may call, so their routes stay open. Each is reported with its advice. */
const LEFT_OPEN = new Map([
  ['acme', 'its challenges now reach the upstream, so get certificates in another way'],
  [
    'response-ratelimiting',
    'settle needs a header with a plain number for each limit, and refuses before the upstream is asked',
  ],
  ['request-size-limiting', 'Weirgate passes on a body of any size'],
  ['ai-rate-limiting-advanced', 'write a limit with tokens'],
  ['graphql-rate-limiting-advanced', 'write a limit with settle'],
  ['service-protection', 'write a limit with by: global'],
]);

/** Accounts for every plugin. One that is not known to let all requests through closes what it ran on. */
export class Plugins {
  constructor(
    private readonly declared: Declared,
    private readonly access: Access,
    private readonly denyRules: DenyRules,
    private readonly findings: Findings,
  ) {}

  account(): void {
    const { plugins } = this.declared;
    for (const name of new Set(plugins.map((plugin) => plugin.name))) {
      const all = plugins.filter((plugin) => plugin.name === name);
      if (INERT.test(name)) {
        const [place = '', ...more] = all.map(({ entity }) => entity.place);
        const also = more.length > 0 ? ` (also at ${abridged(more, 3)})` : '';
        this.findings.note(place, `the plugin ${name} is left out${also}`);
      } else {
        const instances = new Instances(all);
        for (const plugin of all) this.accountFor(plugin, instances);
      }
    }
  }

  private accountFor(plugin: Plugin, instances: Instances): void {
    const { name, entity } = plugin;
    const lose = (message: string): void => this.findings.lose(entity.place, message);
    const ruleOf = ACCESS_RULES.get(name);
    if (LEFT_OPEN.has(name)) {
      lose(`the plugin ${name} is left out: ${LEFT_OPEN.get(name)}`);
    } else if (/^response-transformer(-advanced)?$/.test(name)) {
      if (onlyAdds(plugin)) this.findings.note(entity.place, `the plugin ${name} is left out`);
      else lose(`the plugin ${name} is left out, so callers see what it removed or replaced`);
    } else if (/^request-transformer(-advanced)?$/.test(name) && onlyAdds(plugin)) {
      lose(
        `the plugin ${name} is left out: if it adds headers, set them in the upstream's headers`,
      );
    } else if (LIMITERS.includes(name) || name === 'cors') {
      const problem = problemOf(plugin);
      if (problem) lose(`${problem}, so ${name} applies as it would without that`);
    } else if (name === this.access.plugin) {
      const problem = problemOf(plugin) ?? lifetimeProblem(plugin);
      if (problem) this.close(plugin, instances, problem);
    } else if (ruleOf) {
      const rule = problemOf(plugin) ?? ruleOf(plugin);
      if (typeof rule === 'string') this.close(plugin, instances, rule);
      else this.carryOver(plugin, instances, rule);
    } else {
      const problem = name === 'jwt' && whyJwtIsLeftOut(this.declared.plugins);
      this.close(plugin, instances, problem || `the plugin ${name} is not imported`);
    }
    const isImported = ruleOf || [...LIMITERS, 'cors', this.access.plugin].includes(name);
    if (isImported && !(runsOver(entity, 'http') && runsOver(entity, 'https')))
      lose(`${name} now applies over both HTTP and HTTPS`);
  }

  private close(plugin: Plugin, instances: Instances, reason: string): void {
    this.denyRules.close(
      ({ route }) => this.refusedOn(route, plugin, instances, () => EVERY_REQUEST),
      {
        label: plugin.name,
        place: plugin.entity.place,
        reason,
        remedy: `have the upstream or a proxy do what ${plugin.name} did`,
      },
    );
  }

  private carryOver(plugin: Plugin, instances: Instances, { refuses, refusal }: AccessRule): void {
    const { name, entity } = plugin;
    const refusesAny = this.denyRules.carryOver(
      plugin,
      ({ route }) => this.refusedOn(route, plugin, instances, refuses),
      refusal,
    );
    if (!refusesAny) {
      this.findings.note(entity.place, `${name} refuses no route or key that the policy has`);
    } else if (name === 'ip-restriction') {
      this.findings.note(
        entity.place,
        "behind a load balancer, set trustedProxies, or this goes by the balancer's address",
      );
    }
  }

  /** The requests of a route that this instance runs on, and refuses. */
  private refusedOn(
    route: Route,
    plugin: Plugin,
    instances: Instances,
    refuses: AccessRule['refuses'],
  ): Choices<boolean> {
    if (!reaches(plugin, route)) return NO_REQUEST;
    const consumers = this.declared.consumers.items;
    const apart = plugin.name === 'acl' ? consumers : instances.withOwnInstanceAmong(consumers);
    const byCaller = this.access.byCaller(route, apart, (_, consumer) => {
      if (instances.for(route, consumer) !== plugin) return always(NO_REQUEST);
      return always(refuses(consumer));
    });
    return chain(byCaller, (refused) => refused);
  }
}

/** What the importer does not know about an instance of a plugin that it does know. */
function problemOf(plugin: Plugin): string | undefined {
  return (
    unknownFieldsProblem(plugin.entity, 'plugin') ??
    unknownFieldsProblem(plugin.config, plugin.name as Kind) ??
    (hasOtherOrdering(plugin) ? 'this ordering is not imported' : undefined)
  );
}

function lifetimeProblem({ config }: Plugin): string | undefined {
  return config.number('maximum_expiration') ? 'a policy has no maximum_expiration' : undefined;
}

/** To remove, rename or replace may be a guard, as when a caller must not send X-User. */
function onlyAdds({ config }: Plugin): boolean {
  const setsHost = (key: string): boolean =>
    config
      .child(key)
      .texts('headers')
      .some((line) => /^host:/i.test(line));
  return config
    .keys()
    .filter((key) => key !== 'dots_in_keys' && !config.isEmpty(key))
    .every((key) => /^(add|append)$/.test(key) && !setsHost(key));
}
