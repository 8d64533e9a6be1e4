// Accounts for the fields of everything but plugins.

import type { Findings } from '../findings.ts';
import { type Declared, isForHttp, runsOver } from './declared.ts';
import type { DenyRules } from './deny-rules.ts';
import type { Entity } from './entity.ts';
import { type Kind, unknownFields, unknownFieldsProblem } from './fields.ts';

const UNKNOWN = { label: 'unknown', remedy: 'make sure that it kept no request out' };

/** Reports what is unknown in the file and its entities, and closes each route that it may have guarded. */
export function accountForEntities(
  declared: Declared,
  servesTls: boolean,
  denyRules: DenyRules,
  findings: Findings,
): void {
  const { root, services, consumers, groups, upstreams } = declared;
  const report = (entity: Entity, kind: Kind): void => {
    const problem = unknownFieldsProblem(entity, kind);
    if (problem) findings.lose(entity.place, problem);
  };
  report(root.child('_info'), '_info');
  report(root.child('_info').child('defaults'), 'defaults');
  for (const { entity } of consumers.items) report(entity, 'consumer');
  for (const { entity } of groups.items) report(entity, 'consumer_group');
  for (const { entity } of upstreams.values()) report(entity, 'upstream');
  accountForTopLevel(declared, denyRules, findings);

  for (const service of services.items) {
    const { entity } = service;
    if (entity.flag('enabled') === false) {
      findings.note(entity.place, `${service.name} is disabled, so as in Kong it has no routes`);
      continue;
    }
    const reason = unknownFieldsProblem(entity, 'service');
    if (reason)
      denyRules.closeRoutes((route) => route.service === service, {
        ...UNKNOWN,
        place: entity.place,
        reason,
      });
  }
  accountForRoutes(declared, servesTls, denyRules, findings);
}

/** An unknown list, such as `filter_chains`, may attach something to the services and routes that it names. */
function accountForTopLevel(declared: Declared, denyRules: DenyRules, findings: Findings): void {
  const { root, services, routes } = declared;
  for (const key of unknownFields(root, 'file')) {
    const [place, reason] = [root.placeOf(key), `${key} is not imported`];
    const named = root
      .mapsIn(key)
      .flatMap((item) => [
        services.find(item.reference('service')),
        routes.find(item.reference('route')),
      ])
      .filter(Boolean);
    if (named.length === 0) findings.lose(place, reason);
    else
      denyRules.closeRoutes((route) => named.includes(route) || named.includes(route.service), {
        ...UNKNOWN,
        place,
        reason,
      });
  }
}

function accountForRoutes(
  { routes }: Declared,
  servesTls: boolean,
  denyRules: DenyRules,
  findings: Findings,
): void {
  for (const route of routes.items) {
    const { entity, service, name } = route;
    const { place } = entity;
    if (service?.entity.flag('enabled') === false) continue;
    if (!isForHttp(entity)) {
      findings.lose(place, `the route ${name} is not for HTTP, and is left out`);
      continue;
    }
    const close = (label: string, reason: string, remedy: string): void =>
      denyRules.closeRoutes((each) => each === route, { label, place, reason, remedy });
    const unknown = unknownFieldsProblem(entity, 'route');
    if (unknown) close(UNKNOWN.label, unknown, UNKNOWN.remedy);
    const needsTls =
      (runsOver(entity, 'https') && !runsOver(entity, 'http')) ||
      (runsOver(entity, 'grpcs') && !runsOver(entity, 'grpc'));
    if (needsTls && !servesTls) {
      close(
        'https-only',
        'a policy cannot keep a route for HTTPS alone',
        'set tls, or let only a proxy that demands HTTPS reach the gateway',
      );
    }
    if (entity.texts('snis').length > 0) {
      close('sni', 'a policy cannot choose a route by snis', 'see that its host is enough');
    }
  }
}
