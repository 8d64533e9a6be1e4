// Kong's cors plugin.

import { abridged, type Findings } from '../findings.ts';
import { oneOrAll } from '../selection/written-match.ts';
import type { Plugin, Route } from './declared.ts';
import { Instances } from './precedence.ts';

// A browser sends the others without asking.
const ASKED_FOR_METHODS = ['PUT', 'PATCH', 'DELETE'];

interface Allowed {
  readonly origins: readonly string[];
  readonly credentials: boolean;
}

/** The policy's `cors`. That holds for every route, so it has only what Kong allowed on them all. */
export function corsOf(
  plugins: readonly Plugin[],
  routes: readonly Route[],
  findings: Findings,
): unknown {
  const instances = new Instances(plugins.filter(({ name }) => name === 'cors'));
  const used = [...new Set(routes.flatMap((route) => instances.for(route) ?? []))];
  const place = used[0]?.entity.place;
  if (place === undefined) return undefined;
  const each = used.map((plugin) => allowedBy(plugin, findings));
  const without = routes.filter((route) => !instances.for(route)).map(({ name }) => name);
  if (without.length > 0) {
    findings.lose(
      place,
      `cors is left out, as a policy's would also open ${abridged(without)} to other origins: if it may, set cors`,
    );
    return undefined;
  }
  const named = [...new Set(each.flatMap(({ origins }) => origins))];
  const origins = named.filter((origin) =>
    each.every((allowed) => allowed.origins.includes(origin) || allowed.origins.includes('*')),
  );
  const credentials = each.every((allowed) => allowed.credentials);
  if (origins.length < named.length || each.some((allowed) => allowed.credentials !== credentials))
    findings.lose(place, 'the instances of cors differ, and the policy allows what they all do');
  if (origins.length === 0) return undefined;
  return credentials ? { origins: oneOrAll(origins), credentials } : oneOrAll(origins);
}

function allowedBy(plugin: Plugin, findings: Findings): Allowed {
  const { config, entity } = plugin;
  const written = config.texts('origins');
  const credentials = config.flag('credentials') ?? false;
  reportAnswers(plugin, credentials, findings);
  if (written.length === 0 || written.includes('*')) {
    if (credentials) {
      findings.lose(
        entity.place,
        "credentials is left out, as any site could act with your users' cookies: list the origins in cors",
      );
    }
    return { origins: ['*'], credentials: false };
  }
  const origins = written.flatMap((text) => {
    const origin = /^https?:\/\/[a-z\d.:-]+\/?$/i.test(text) && URL.parse(text)?.origin;
    if (!origin)
      findings.lose(entity.place, `${text} is not one origin: list those it means in cors`);
    return origin || [];
  });
  return { origins, credentials };
}

function reportAnswers({ config, entity }: Plugin, credentials: boolean, findings: Findings): void {
  const methods = config.texts('methods');
  const isNarrower =
    config.texts('headers').length > 0 ||
    (methods.length > 0 && !ASKED_FOR_METHODS.every((method) => methods.includes(method)));
  // Without cookies, a page can do no more than any other program could.
  if (isNarrower)
    findings[credentials ? 'lose' : 'note'](
      entity.place,
      'the allowed origins may now use any method and header',
    );
  if (config.flag('preflight_continue'))
    findings.lose(entity.place, 'Weirgate answers preflights itself, in place of the upstream');
  if (config.flag('private_network'))
    findings.lose(entity.place, 'private_network is left out, so browsers may refuse to call');
  if (config.texts('exposed_headers').length > 0)
    findings.note(entity.place, 'exposed_headers is left out: have the upstream expose them');
}
