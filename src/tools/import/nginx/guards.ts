// A guard is a directive that keeps requests out, or may. Each becomes a limit that refuses them.
// Their routes and other limits stay in the policy, so that deleting the one limit opens them.

import type { DenyRule } from '../deny-rule.ts';
import type { DraftLimit } from '../draft.ts';
import type { Findings } from '../findings.ts';
import {
  always,
  type Choices,
  chain,
  mapOutcomes,
  outcomesOf,
  simplified,
} from '../selection/choices.ts';
import { methodIn } from '../selection/condition.ts';
import { addressRules, addressVerdicts } from './addresses.ts';
import { describeUnknown } from './audit.ts';
import { closing } from './closing.ts';
import { all, type Block, type Context, type Directive, inherited, setting } from './directive.ts';
import type { Flow } from './flow.ts';
import { conditionOf } from './if-conditions.ts';
import { isKnown } from './known-directives.ts';
import { isPass, type Location } from './locations.ts';
import { decisiveIfs } from './rewrite-phase.ts';
import type { Server, Site } from './servers.ts';
import type { Variables } from './variables.ts';

const LOGINS = ['auth_basic', 'auth_request', 'auth_jwt'];
const EVERYONE = always(true);

export function guardLimits(
  { servers }: Site,
  variables: Variables,
  findings: Findings,
): DraftLimit[] {
  // One directive may guard many locations, and becomes one limit for them all.
  const guards = new Map<string, { denyRule: DenyRule; byFlow: Map<Flow, Choices<boolean>> }>();
  for (const server of outcomesOf(servers)) {
    const own = variables.within(server);
    const ofServer = unclearIfs(server.root.block, own);
    for (const flow of outcomesOf(server.flows)) {
      for (const denyRule of [...ofServer, ...denyRulesOn(flow, server, own)]) {
        const id = `${denyRule.place} ${denyRule.reason}`;
        const guard = guards.get(id) ?? { denyRule, byFlow: new Map() };
        guards.set(id, guard);
        guard.byFlow.set(flow, either(denyRule.requests, guard.byFlow.get(flow)));
      }
    }
  }
  return [...guards.values()].flatMap(({ denyRule, byFlow }) => {
    const requests = chain(servers, ({ flows }) =>
      simplified(chain(flows, (flow) => byFlow.get(flow) ?? always(false))),
    );
    return closing({ ...denyRule, requests }, findings);
  });
}

const either = (a: Choices<boolean>, b: Choices<boolean> | undefined): Choices<boolean> =>
  b ? chain(a, (holds) => (holds ? EVERYONE : b)) : a;

function denyRulesOn(
  { location, stages }: Flow,
  { root }: Server,
  variables: Variables,
): DenyRule[] {
  // A location that answers at once is guarded too, which keeps it out of the limit's exceptions.
  const visited = stages.length > 0 ? stages : [location];
  const denyRules = visited.flatMap((stage) => [
    ...accessRulesByMethod(stage),
    ...(stage === root ? [] : unclearIfs(stage.block, variables)),
  ]);
  const [internal] = inherited(location.context, 'internal');
  if (!internal) return denyRules;
  const reason = 'only a redirect inside nginx leads to this location';
  return [{ ...refusing(internal, reason, 'give them a route'), status: 404 }];
}

const refusing = ({ name, place }: Directive, reason: string, remedy: string): DenyRule => ({
  label: name,
  place,
  reason,
  remedy,
  requests: EVERYONE,
});

/** The rules inside `limit_except` are for the methods that it does not list. */
function accessRulesByMethod({ block, context }: Location): DenyRule[] {
  const [exception] = all(block, 'limit_except');
  if (!exception) return accessRules(context);
  const inner = exception.block ?? [];
  const methods = exception.args.map((method) => method.toUpperCase());
  const listed = methodIn(methods.includes('GET') ? [...methods, 'HEAD'] : methods);
  const isListed = [{ when: listed, outcome: true }, ...always(false)];
  const onlyWhere = (wanted: boolean, denyRules: DenyRule[]): DenyRule[] =>
    denyRules.map((denyRule) => ({
      ...denyRule,
      requests: chain(isListed, (is) => (is === wanted ? denyRule.requests : always(false))),
    }));
  const passes = inner
    .filter(isPass)
    .map((pass) => refusing(pass, 'other methods have an upstream of their own', 'route them'));
  return [
    ...onlyWhere(true, accessRules(context)),
    ...onlyWhere(false, [...accessRules([inner, ...context]), ...passes]),
  ];
}

function accessRules(context: Context): DenyRule[] {
  const switchedOn = (name: string): Directive[] =>
    inherited(context, name).filter((directive) => !isOff(directive));
  const verdicts = addressVerdicts(context);
  // Under `satisfy any`, an address that is allowed needs no login.
  const needsLogin =
    setting(context, 'satisfy') === 'any'
      ? mapOutcomes(verdicts, (verdict) => verdict !== 'allow')
      : EVERYONE;
  const uncarried = (directive: Directive): DenyRule =>
    refusing(directive, `a policy has no ${directive.name}`, 'check callers in another way');
  const denials = all(addressRules(context), 'deny').slice(0, 1);
  return [
    ...denials.map(({ place }) => ({
      label: 'deny',
      place,
      reason: 'deny keeps these requests out',
      requests: mapOutcomes(verdicts, (verdict) => verdict === 'deny'),
      isLossless: true,
    })),
    ...LOGINS.flatMap(switchedOn).map((each) => ({ ...uncarried(each), requests: needsLogin })),
    ...switchedOn('ssl_verify_client').map(uncarried),
    ...unknownDirectives(context),
  ];
}

const isOff = ({ args }: Directive): boolean => args.join(' ') === 'off';

/** A module may add to what an outer block says. Only ModSecurity is known to have a switch. */
function unknownDirectives(context: Context): DenyRule[] {
  const lifted = new Set<string>();
  return context.flatMap(unknownIn).flatMap((directive) => {
    if (isOff(directive) && directive.name === 'modsecurity') lifted.add(directive.name);
    if (lifted.has(directive.name)) return [];
    const reason = `${describeUnknown(directive)}, and it may keep requests out`;
    return [refusing(directive, reason, 'make sure that nothing relies on it')];
  });
}

// A block of thousands of directives is in the context of every location inside it.
const unknownByBlock = new WeakMap<Block, Directive[]>();

function unknownIn(block: Block): Directive[] {
  const unknown = unknownByBlock.get(block) ?? block.filter((directive) => !isKnown(directive));
  unknownByBlock.set(block, unknown);
  return unknown;
}

function unclearIfs(block: Block, variables: Variables): DenyRule[] {
  const reason = 'a policy cannot test this if, which may stop any request of its block';
  return [
    ...decisiveIfs(block)
      .filter((directive) => !conditionOf(directive, variables))
      .map((directive) => refusing(directive, reason, 'write a match for those that it stops')),
    ...all(block, 'if').flatMap((directive) => unknownDirectives([directive.block ?? []])),
  ];
}
