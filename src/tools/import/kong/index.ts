// Reads a declarative Kong file into a draft of a policy.

import type { Draft } from '../draft.ts';
import { Findings } from '../findings.ts';
import { routingOf } from '../routes.ts';
import { always, chain } from '../selection/choices.ts';
import { oneOrAll } from '../selection/written-match.ts';
import { Access } from './access.ts';
import { Certificates } from './certificates.ts';
import { corsOf } from './cors.ts';
import { Declared } from './declared.ts';
import { DenyRules, EVERY_REQUEST } from './deny-rules.ts';
import { accountForEntities } from './entities.ts';
import { Entity } from './entity.ts';
import { keyHashes, keyPlaces } from './keys.ts';
import { KongLimits } from './limits.ts';
import { Plugins } from './plugins.ts';
import { LIMITERS } from './quota.ts';
import { type RouteTable, routerOf, routesIn } from './router.ts';
import { reportScriptedHeaders } from './scripted-headers.ts';
import { storeOf } from './store.ts';
import { Targets } from './targets.ts';
import { closeToUnknownCallers } from './unknown-callers.ts';

export async function draftFromKong(file: string): Promise<Draft> {
  const findings = new Findings();
  const declared = new Declared(await readRoot(file));
  const { root, plugins } = declared;
  const router = routerOf(declared, findings);
  // A file of global plugins alone is meant for routes that are declared elsewhere.
  const table: RouteTable =
    declared.routes.items.length > 0
      ? router.table
      : always({ route: { name: 'default', entity: root, service: undefined }, path: '/' });
  const routes = routesIn(table);

  const denyRules = new DenyRules(table, findings);
  const access = new Access(declared, findings);
  for (const gap of router.gaps) denyRules.closeGap(gap);
  const certificates = new Certificates(root, findings);
  const { served } = certificates;
  accountForEntities(declared, served.length > 0, denyRules, findings);
  new Plugins(declared, access, denyRules, findings).account();
  reportScriptedHeaders(plugins, findings);

  const { limits, ofConsumers, limitsGuesses } = new KongLimits(table, declared, access, findings);
  if (limits.length === 0) findings.lose(file, 'no rate limiting plugin here limits any request');
  const unknownCallers = closeToUnknownCallers(table, access, limitsGuesses, denyRules, findings);
  // A key would open the routes that need a token.
  const hashes = access.jwt ? [] : [...keyHashes(declared.consumers.items, findings)];
  const consumers = new Map(
    hashes.map(([consumer, keys]) => [
      consumer.name,
      { keys: oneOrAll(keys), limits: ofConsumers.get(consumer) },
    ]),
  );
  const limiters = plugins.filter(({ name }) => LIMITERS.includes(name));
  const hidesHeaders = limiters.some(({ config }) => config.flag('hide_client_headers'));
  const settings = {
    ...routing(file, router.table, declared, certificates, denyRules, findings),
    tls: served.length > 0 ? oneOrAll(served) : undefined,
    store: storeOf(limiters, findings),
    cors: corsOf(plugins, routes, findings),
    apiKeyIn: access.jwt ? undefined : keyPlaces(access.instances, findings),
    jwt: access.jwt?.settings(access.namesHolders),
    ...unknownCallers,
    headers: hidesHeaders ? 'none' : undefined,
    ipv6Prefix: 128,
  };
  const needsConsumers = consumers.size > 0 || (unknownCallers && !access.jwt);
  return {
    settings,
    limits: [...denyRules.limits(), ...limits],
    consumers: needsConsumers ? consumers : undefined,
    secrets: [...(access.jwt?.variables ?? [])],
    findings: findings.list(),
  };
}

async function readRoot(file: string): Promise<Entity> {
  const root = await Entity.read(file);
  if (['_format_version', 'services', 'routes', 'plugins'].some((key) => root.has(key)))
    return root;
  return root.refuse(
    '',
    'this is not a declarative Kong file, which has _format_version: make one with deck gateway dump',
  );
}

/** Where no route has an upstream, the policy gets a stand-in, to which Kong sent nothing. */
function routing(
  file: string,
  table: RouteTable,
  declared: Declared,
  certificates: Certificates,
  denyRules: DenyRules,
  findings: Findings,
): Record<string, unknown> {
  const finder = new Targets(declared, certificates, denyRules, findings);
  const targets = chain(table, (routePath) =>
    routePath ? finder.choicesFor(routePath) : always(undefined),
  );
  if (declared.routes.items.length === 0) {
    findings.note(file, 'the file has no routes: set upstream to where these requests should go');
  } else if (!targets.some(({ outcome }) => outcome)) {
    const reason = 'no route with an upstream is left';
    denyRules.closeRequests(EVERY_REQUEST, {
      label: 'all',
      place: file,
      reason,
      remedy: 'set upstream',
    });
  }
  return routingOf(targets, file, findings);
}
