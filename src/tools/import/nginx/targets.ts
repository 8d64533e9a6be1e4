import type { Findings } from '../findings.ts';
import { canBeStripped, socketUrlsOf, type Target } from '../routes.ts';
import { always, type Choices, chain } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { includes, prefix } from '../selection/pattern.ts';
import { escapeRegex, type Regex, regexOf } from '../selection/regex.ts';
import { upstreamTls } from './certificates.ts';
import {
  all,
  type Block,
  type Context,
  type Directive,
  inherited,
  refuse,
  setting,
} from './directive.ts';
import { isRegex, type Location } from './locations.ts';
import { hostSettings, reportHeaders, writtenHost } from './request-headers.ts';
import type { PrefixSwap } from './rewrite-phase.ts';
import { isFixed } from './template.ts';
import { type Destination, unrouted } from './unrouted.ts';
import { membersOf } from './upstream-groups.ts';
import type { Variables } from './variables.ts';

const UNITS_MS: Record<string, number> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
  w: 604_800_000,
};
const MAX_TIMEOUT_MS = 86_400_000;
const WHOLE_TARGET = /\$(request_uri|uri\$is_args\$args)$/;
// A colon parts a socket's path from the URI.
const PASSED_URL = /^(https?):\/\/(?:(unix:[^:]*):?|([^/?#]*))([^?#]*)$/is;

/** A `proxy_pass` or `grpc_pass`, and how a request came to it. */
export interface Arrival {
  readonly pass: Directive;
  /** The location that has it, and then those whose `try_files` led there. */
  readonly visited: readonly [Location, ...Location[]];
  /** What a `rewrite` did to the path on the way. */
  readonly swap: PrefixSwap | undefined;
}

/** Where it sends its requests. */
export function targetsOf(
  arrival: Arrival,
  http: Block,
  variables: Variables,
  findings: Findings,
): Choices<Destination> {
  const { pass, visited } = arrival;
  const [{ context, path }] = visited;
  const noRoute = (reason: string): Choices<Destination> =>
    always(unrouted(pass.place, path, reason));
  const module = pass.name.replace(/_pass$/, '');
  const isGrpc = module === 'grpc';
  if (module !== 'proxy' && !isGrpc)
    return noRoute(`Weirgate speaks only HTTP, and not ${pass.name}`);

  const template = withConstants(pass.args[0] ?? '', visited);
  const urls = variables.exactly(template.replace(WHOLE_TARGET, ''));
  const host = fixedText(withConstants(writtenHost(context, module), visited), variables);
  reportHeaders(context, module, findings);
  return chain(urls ?? always(undefined), (value) => {
    const url = value && isFixed(value) ? value.join('') : '';
    const [, written, socket, authority = socket ?? '', uri = ''] =
      PASSED_URL.exec(isGrpc ? url.replace(/^(?:grpc(s?):\/\/)?(?=.)/i, 'http$1://') : url) ?? [];
    if (!written)
      return noRoute('a route cannot build its URL from the request, or give it a query');
    const scheme = written.toLowerCase();
    const [group, twin] = all(http, 'upstream').filter(
      ({ args }) => args[0]?.toLowerCase() === authority.toLowerCase(),
    );
    if (twin) refuse(twin, `the upstream ${authority} is defined twice`);
    const members = group ? membersOf(group, scheme, findings) : [authority];
    const swap = pathSwap(arrival, template, uri);
    if (!swap) return noRoute('a route cannot change the path as nginx does here');
    const sockets = socketUrlsOf(members, scheme, swap.to);
    if (typeof sockets === 'string') return noRoute(sockets);
    const origins = sockets ?? members.map((each) => `${scheme}://${each}`);
    if (
      origins.length === 0 ||
      !origins.every((each) => URL.canParse(each) && !/@|\s/.test(each))
    ) {
      return noRoute('an upstream must be a host and a port');
    }
    const groupName = group && authority;
    const tls =
      scheme === 'https' ? upstreamTls({ pass, context }, module, groupName, findings) : undefined;
    // Unless it is told otherwise, the gateway sends `servername` as the Host.
    const hostToSend = hostSettings(host, tls?.servername ? authority : groupName);
    if (!hostToSend) return noRoute(`a route cannot send the Host ${host}`);

    const target: Target = {
      urls: origins.map((origin) => origin + swap.to.replace(/\/$/, '')),
      stripPrefix: swap.from.replace(/\/$/, '') || undefined,
      ...hostToSend,
      timeoutMs: timeoutOf(context, module, findings),
      protocol: isGrpc || setting(context, 'proxy_http_version') === '2' ? 'http2' : undefined,
      tls,
    };
    return [...splitSegments(arrival, swap, findings), ...always(target)];
  });
}

/** What a template comes to if that is the same for every request, and otherwise the template. */
function fixedText(template: string, variables: Variables): string {
  const [only, ...others] = variables.exactly(template) ?? [];
  return only && others.length === 0 && isFixed(only.outcome) ? only.outcome.join('') : template;
}

/** `set $app http://app:3000` is the usual way to make nginx look a name up again. */
function withConstants(text: string, visited: readonly Location[]): string {
  // nginx runs the `set` of the server and of each location that it visits, and of no outer location.
  const blocks = [...visited.map(({ block }) => block), visited[0]?.context.at(-2) ?? []];
  const sets = blocks.flatMap((block) => all(block, 'set').reverse());
  const conditional = blocks.flatMap((block) =>
    all(block, 'if').flatMap((each) => all(each.block, 'set')),
  );
  const fill = (template: string, depth: number): string =>
    template.replace(/\$(?:\{(\w+)\}|(\w+))/g, (whole, braced?: string, bare?: string) => {
      const setsIt = ({ args }: Directive): boolean => args[0] === `$${braced ?? bare}`;
      const value = conditional.some(setsIt) ? undefined : sets.find(setsIt)?.args[1];
      if (value === undefined) return whole;
      return depth > 0 ? fill(value, depth - 1) : value;
    });
  return fill(text, 1);
}

/** A URI in `proxy_pass` takes the place of the location's path. Undefined if no route does the same. */
function pathSwap(
  { pass, visited: [location], swap: rewritten }: Arrival,
  template: string,
  uri: string,
): PrefixSwap | undefined {
  const unchanged = { from: '', to: '' };
  const ending = WHOLE_TARGET.exec(template)?.[1];
  let swap = rewritten ?? (uri === '' ? unchanged : { from: location.path, to: uri });
  if (ending === 'request_uri' || (ending && !rewritten)) swap = { from: '', to: uri };
  // With other variables, nginx sends every request to the URI as it stands.
  else if (uri !== '' && pass.args[0]?.includes('$')) return undefined;
  else if (!rewritten && uri !== '' && (isRegex(location) || location.modifier === '@')) {
    return undefined;
  }
  const { from, to } = swap;
  if (from === to) return unchanged;
  if (!canBeStripped(from)) return undefined;
  // A route keeps the slash that follows its prefix, and adds none.
  if (from.endsWith('/')) return to.endsWith('/') ? swap : undefined;
  return location.modifier === '=' && /.\/$/.test(to) ? undefined : swap;
}

/** nginx swaps `/api` in `/apiary` too, while `stripPrefix` takes only whole segments. */
function splitSegments(
  { pass: { place }, visited }: Arrival,
  { from, to }: PrefixSwap,
  findings: Findings,
): Choices<Destination> {
  const { pattern, modifier } = visited.at(-1) as Location;
  const stem = from.replace(/\/$/, '');
  if (modifier === '=' || stem === '') return [];
  if (from === stem && to.endsWith('/')) {
    findings.lose(place, `nginx sends ${from}/a as ${to}/a, and Weirgate sends it as ${to}a`);
  }
  if (pattern && includes(prefix(`${stem}/`), pattern)) return [];
  const reason = `a route cannot take ${stem} off a longer word, such as ${stem}2`;
  const longerWord = regexOf(`^${escapeRegex(stem)}[^/]`) as Regex;
  return [{ when: where('path', [longerWord]), outcome: unrouted(place, stem, reason) }];
}

function timeoutOf(context: Context, module: string, findings: Findings): number | undefined {
  const [directive] = inherited(context, `${module}_read_timeout`);
  if (!directive) return undefined;
  const ms = [...directive.args.join(' ').matchAll(/(\d+)(ms|[smhdw])?/g)].reduce(
    (sum, [, count, unit = 's']) => sum + Number(count) * (UNITS_MS[unit] ?? 0),
    0,
  );
  if (ms > MAX_TIMEOUT_MS)
    findings.note(directive.place, 'this timeout is cut to 24h, the longest');
  return Math.min(ms, MAX_TIMEOUT_MS) || undefined;
}
