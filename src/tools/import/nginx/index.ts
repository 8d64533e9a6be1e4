// Reads an nginx configuration into a draft. limits.ts finds what is limited, destinations.ts where
// requests go, guards.ts what is kept out, and audit.ts reports the rest.

import type { Draft } from '../draft.ts';
import { Findings } from '../findings.ts';
import { NO_ROUTE, routingOf } from '../routes.ts';
import { mapOutcomes, outcomesOf } from '../selection/choices.ts';
import { addressRules } from './addresses.ts';
import { auditDirectives, auditLocations } from './audit.ts';
import { servedCertificates, withFullFileNames } from './certificates.ts';
import { destinationsOf } from './destinations.ts';
import { all, within } from './directive.ts';
import { guardLimits } from './guards.ts';
import { readWithIncludes } from './includes.ts';
import { limitsOf } from './limits.ts';
import { passOf } from './locations.ts';
import { definitionsBeside } from './neighbours.ts';
import { addressSettings } from './real-ip.ts';
import { hasLimits, siteOf } from './servers.ts';
import { refuseUnrendered } from './unrendered.ts';
import { isTarget, unroutedLimits } from './unrouted.ts';
import { Variables } from './variables.ts';

export async function draftFromNginx(file: string): Promise<Draft> {
  const findings = new Findings();
  const top = withFullFileNames(await readWithIncludes(file));
  refuseUnrendered(top);
  // A file from conf.d or sites-available is the inside of an http block.
  const own = all(top, 'http')[0]?.block;
  auditDirectives(top, own ?? top, findings);
  const http = own ?? [...(await definitionsBeside(file, top, findings)), ...top];

  const site = siteOf(http, `${file}:1`, findings);
  const servers = outcomesOf(site.servers);
  for (const server of servers) auditLocations(server, findings);
  const variables = Variables.of(http, site, findings);
  const limits = limitsOf(http, site.servers, variables, findings);
  if (limits.length === 0) {
    findings.lose(file, 'no limit_req or limit_conn here limits any request');
  }

  // A file of limits alone says nothing of where requests go, and its limits are for them all.
  const saysWhereTo = [...within(http)].some(({ name }) =>
    /^(location|return|rewrite|root|try_files|\w+_pass)$/.test(name),
  );
  const destinations = saysWhereTo ? destinationsOf(site, http, variables, findings) : [];
  const targets = mapOutcomes(destinations, (each) =>
    isTarget(each) || each === NO_ROUTE ? each : undefined,
  );
  const denyRules = [
    ...guardLimits(site, variables, findings),
    ...unroutedLimits(destinations, findings),
  ];
  const usingAddresses = servers
    .flatMap(({ flows }) => flows.flatMap(({ outcome }) => outcome.stages))
    .filter((each) => hasLimits(each) || passOf(each) || addressRules(each.context).length > 0);
  const settings = {
    ...routingOf(targets, file, findings),
    tls: servedCertificates(site, findings),
    ...addressSettings(usingAddresses, site, findings),
    ipv6Prefix: 128,
  };
  return { settings, limits: [...limits, ...denyRules], findings: findings.list() };
}
