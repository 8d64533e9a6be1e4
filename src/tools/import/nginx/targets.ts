import type { Findings } from '../findings.ts';
import { canBeStripped, type Target } from '../routes.ts';
import { all, type Block, type Directive, inherited, setting } from './directive.ts';
import { type Handling, isRedirect } from './handling.ts';
import { isRegex, type Location, passOf } from './locations.ts';

const UNITS_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Where `proxy_pass` sends a location's requests. */
export function targetOf(
  { stages }: Handling,
  http: Block,
  findings: Findings,
): Target | undefined {
  const location = stages.at(-1);
  const pass = location && passOf(location);
  if (!location || !pass) return undefined;
  const unrouted = (reason: string): undefined =>
    void findings.note(pass.place, `${reason}, so this has no route`);
  if (pass.name !== 'proxy_pass')
    return unrouted(`Weirgate speaks only HTTP, and not ${pass.name}`);

  const written = withConstants(pass.args[0] ?? '', location);
  const [, scheme, authority = '', uri = ''] =
    /^(https?):\/\/([^/]*)(.*)$/is.exec(written.replace(/\$request_uri$/, '')) ?? [];
  if (!scheme || /[$?#]/.test(authority + uri))
    return unrouted('a route cannot take its URL from variables or give it a query');
  const group = all(http, 'upstream').find(({ args }) => args[0] === authority);
  const hosts = group ? membersOf(group, scheme, findings) : [authority];
  // With variables, nginx sends the URI as it stands in place of the request's.
  if (uri && written !== pass.args[0])
    findings.note(
      pass.place,
      `nginx sends every request here to ${uri} itself, and Weirgate keeps the rest of its path`,
    );

  const { stripPrefix, base } = pathChange(location, uri, pass, findings);
  const urls = hosts.map((host) => `${scheme.toLowerCase()}://${host}${base}`);
  if (urls.length === 0 || !urls.every((url) => URL.canParse(url) && !/unix:|@|\s/.test(url))) {
    return unrouted('an upstream must be a host and a port');
  }
  const headers = inherited(location.context, 'proxy_set_header');
  const host = headers.find(({ args }) => args[0]?.toLowerCase() === 'host')?.args[1] ?? '';
  const preservesHost = /^\$(host|http_host|server_name)\b/.test(host);
  return {
    urls,
    stripPrefix,
    preservesHost,
    timeoutMs: durationOf(setting(location.context, 'proxy_read_timeout')),
  };
}

/** `set $app http://app:3000` is the usual way to make nginx look a name up again. */
function withConstants(text: string, { context }: Location): string {
  const sets = context.flatMap((block) => all(block, 'set').reverse());
  return text.replace(
    /\$\{?(\w+)\}?/g,
    (whole, name: string) => sets.find(({ args }) => args[0] === `$${name}`)?.args[1] ?? whole,
  );
}

function membersOf({ block, place }: Directive, scheme: string, findings: Findings): string[] {
  const members = all(block, 'server').filter(({ args }) => !args.includes('down'));
  const active = members.filter(({ args }) => !args.includes('backup'));
  const weights = new Set(
    active.map(({ args }) => args.find((arg) => arg.startsWith('weight=')) ?? 'weight=1'),
  );
  const isSticky =
    active.length > 1 && block?.some(({ name }) => /^(ip_hash|hash|sticky)$/.test(name));
  if (weights.size > 1 || isSticky || active.length < members.length) {
    findings.note(
      place,
      'Weirgate picks the least busy server, with no weights, hashing or backups',
    );
  }
  for (const member of members.filter(({ args }) =>
    args.some((arg) => /^max_conns=[1-9]/.test(arg)),
  )) {
    findings.lose(member.place, 'max_conns is left out: add a concurrency limit by global');
  }
  // In a group, the port is 80 whatever the scheme.
  return active.map(({ args: [host = ''] }) =>
    /:\d+$/.test(host) || !/s$/i.test(scheme) ? host : `${host}:80`,
  );
}

/** A URI in `proxy_pass` takes the place of the location's path. So may a `rewrite`. */
function pathChange(
  location: Location,
  uri: string,
  pass: Directive,
  findings: Findings,
): { stripPrefix?: string | undefined; base: string } {
  const rewrites = all(location.block, 'rewrite').filter((each) => !isRedirect(each));
  const [rewrite] = rewrites;
  let [from, to] = [location.path, uri];
  if (rewrite) {
    const [pattern = '', replacement = '', flag] = rewrite.args;
    from = /^\^?(\/[\w/-]*?)(?:\/\?)?\(\/?\.[*+]\)\$?$/.exec(pattern)?.[1] ?? '';
    to = /^([\w/.-]*)\$1$/.exec(replacement)?.[1] ?? '?';
    const fits =
      from !== '' &&
      !isRegex(location) &&
      `${location.path}/`.startsWith(from.replace(/\/?$/, '/'));
    if (!fits || to === '?' || flag !== 'break' || rewrites.length > 1) {
      findings.note(
        rewrite.place,
        'this rewrite is left out, so the upstream gets the path as it was sent',
      );
      return { base: '' };
    }
  } else if (uri === '' || uri === from) {
    return { base: '' };
  } else if (isRegex(location) || !canBeStripped(from)) {
    findings.note(pass.place, `the upstream gets the path as it was sent, without ${uri}`);
    return { base: '' };
  } else if (location.modifier !== '=' && from.endsWith('/') && !uri.endsWith('/')) {
    findings.note(pass.place, `Weirgate puts a slash after ${uri}, and nginx does not`);
  }
  return { stripPrefix: from.replace(/\/$/, '') || undefined, base: to.replace(/\/$/, '') };
}

function durationOf(written = ''): number | undefined {
  const parts = [...written.matchAll(/(\d+)(ms|[smhd])?/g)];
  return (
    parts.reduce((sum, [, count, unit = 's']) => sum + Number(count) * (UNITS_MS[unit] ?? 0), 0) ||
    undefined
  );
}
