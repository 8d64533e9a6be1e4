import type { Draft } from '../draft.ts';
import { Findings } from '../findings.ts';
import { fewestRoutes, routingOf } from '../routes.ts';
import { chain, mapOutcomes } from '../selection/choices.ts';
import { all } from './directive.ts';
import { readWithIncludes } from './includes.ts';
import { reportDirectives, reportLocations } from './left-out.ts';
import { limitsOf } from './limits.ts';
import { definitionsBeside } from './neighbours.ts';
import { addressSettings } from './real-ip.ts';
import { limitsText, serverChoices, serversOf } from './servers.ts';
import { targetOf } from './targets.ts';

export async function draftFromNginx(file: string): Promise<Draft> {
  const findings = new Findings();
  const top = await readWithIncludes(file, findings);
  // A file from conf.d or sites-available is the inside of an http block.
  const own = all(top, 'http')[0]?.block;
  reportDirectives(top, own ?? top, findings);
  const http = own ?? [...(await definitionsBeside(file, top, findings)), ...top];

  const choices = serverChoices(serversOf(http, `${file}:1`), findings);
  const servers = [...new Set(choices.map(({ outcome }) => outcome))];
  for (const server of servers) reportLocations(server, findings);
  const limits = limitsOf(http, choices, findings);
  if (limits.length === 0)
    findings.lose(file, 'no limit_req or limit_conn here limits any request');

  const limited = servers
    .flatMap(({ handlings }) => handlings.flatMap(({ outcome }) => outcome.stages))
    .filter((location) => limitsText({ stages: [location] }));
  const targets = chain(choices, ({ handlings }) =>
    fewestRoutes(mapOutcomes(handlings, (handling) => targetOf(handling, http, findings))),
  );
  const settings = {
    ...routingOf(targets, file, findings),
    ...addressSettings(limited, findings),
    ipv6Prefix: 128,
  };
  return { settings, limits, findings: findings.list() };
}
