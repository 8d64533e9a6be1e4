import type { Draft } from '../draft.ts';
import { Findings } from '../findings.ts';
import { routingOf } from '../routes.ts';
import { mapOutcomes } from '../selection/choices.ts';
import { oneOrAll } from '../selection/written-match.ts';
import { Access } from './access.ts';
import { Declared, type Route } from './declared.ts';
import { Entity } from './entity.ts';
import { reportPlugins, reportScriptedHeaders } from './left-out.ts';
import { KongLimits } from './limits.ts';
import { LIMITERS } from './quota.ts';
import { waysOf } from './router.ts';
import { storeOf } from './store.ts';
import { targetOf } from './targets.ts';

export async function draftFromKong(file: string): Promise<Draft> {
  const findings = new Findings();
  const root = await Entity.read(file);
  if (!['_format_version', 'services', 'routes', 'plugins'].some((key) => root.has(key))) {
    root.refuse(
      '',
      'this is not a declarative Kong file, which has _format_version: make one with deck gateway dump',
    );
  }
  const declared = new Declared(root);
  const access = new Access(declared, findings);
  reportPlugins(
    declared.plugins.filter(({ name }) => name !== access.plugin),
    findings,
  );
  reportScriptedHeaders(declared.plugins, findings);

  const routed = waysOf(declared, findings);
  // A file of global plugins alone is meant for routes that are declared elsewhere.
  const anyRoute: Route = { name: 'default', entity: root, service: undefined };
  const ways =
    declared.routes.items.length > 0
      ? routed
      : mapOutcomes(routed, () => ({ route: anyRoute, stripPrefix: undefined }));
  const { limits, ofConsumers, namesHolders } = new KongLimits(ways, declared, access, findings);
  if (limits.length === 0) findings.lose(file, 'no rate limiting plugin here limits any request');

  const closing = access.closing(ways);
  const consumers = new Map(
    [...access.hashes()].map(([consumer, keys]) => [
      consumer.name,
      { keys: oneOrAll(keys), limits: ofConsumers.get(consumer) },
    ]),
  );
  const limiters = declared.plugins.filter(({ name }) => LIMITERS.includes(name));
  const hidesHeaders = limiters.some(({ config }) => config.flag('hide_client_headers'));
  const settings = {
    ...routingOf(
      mapOutcomes(routed, (way) => way && targetOf(way, root, findings)),
      file,
      findings,
    ),
    store: storeOf(limiters, findings),
    jwt: access.jwt?.settings(namesHolders),
    ...closing.settings,
    headers: hidesHeaders ? 'none' : undefined,
    ipv6Prefix: 128,
  };
  return {
    settings,
    limits: [...closing.limits, ...limits],
    consumers:
      consumers.size > 0 || (closing.settings.unknownCallers && !access.jwt)
        ? consumers
        : undefined,
    secrets: [...(access.jwt?.variables ?? [])],
    findings: findings.list(),
  };
}
