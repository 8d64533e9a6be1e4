// Reports the directives that a policy has no place for. Those that may keep requests out are in
// guards.ts, and those that choose an upstream are in destinations.ts.

import { unknownKeyMessage } from '../../../config/problems.ts';
import type { Findings } from '../findings.ts';
import { all, type Block, type Directive, inherited, refuse, within } from './directive.ts';
import { namedLocation } from './flow.ts';
import { isKnown } from './known-directives.ts';
import { choicesIn, isRegex, type Location, locationFor, passOf, withNested } from './locations.ts';
import type { Server } from './servers.ts';

const LIMITS = ['req', 'conn'].flatMap((family) =>
  ['', '_zone', '_status', '_dry_run', '_log_level'].map((suffix) => `limit_${family}${suffix}`),
);
const LIMIT_LOOKALIKES = [...LIMITS, 'limit_rate', 'limit_rate_after', 'limit_except'];
// After a missing semicolon, one of these would pass for an argument of the directive before it.
const SWALLOWED = /^(auth_(basic|request|jwt)|ssl_verify_client|proxy_pass|try_files)$/;
const SWALLOWED_AT_LINE_START = /^(allow|deny|internal|return|rewrite|include|server_name|listen)$/;

/** Refuses what nginx would refuse too, and reports what is left out wherever it stands. */
export function auditDirectives(top: Block, http: Block, findings: Findings): void {
  const wellPlaced = new Set(placesForLimits(http));
  for (const directive of within(top)) {
    const { name, place } = directive;
    refuseTypos(directive);
    if (LIMITS.includes(name) && !wellPlaced.has(directive)) {
      findings.lose(place, `${name} is not read in this block, and is left out`);
    }
    const reason = whyLeftOut(directive);
    if (reason) findings.lose(place, reason);
    if (name === 'client_max_body_size' && directive.args[0] !== '0') {
      findings.note(place, `${name} is left out, so the upstream must bound the size of a body`);
    }
  }
  // No request passes through these blocks, so there is nothing to refuse.
  const outside = [...all(top, 'events'), ...all(http, 'upstream')].flatMap(
    ({ block = [] }) => block,
  );
  for (const directive of top === http ? outside : [...top, ...outside]) {
    if (!isKnown(directive)) findings.lose(directive.place, describeUnknown(directive));
  }
}

/** An `include` is still in place only if its file was not found. */
export const describeUnknown = ({ name, args }: Directive): string =>
  name === 'include'
    ? `${args[0]} is not found (the output of nginx -T has every file)`
    : `the importer does not know ${name}`;

function refuseTypos(directive: Directive): void {
  const { name, args, lineStarts = [] } = directive;
  const swallowed =
    args.find((arg) => LIMITS.includes(arg) || SWALLOWED.test(arg)) ??
    lineStarts.find((word) => SWALLOWED_AT_LINE_START.test(word));
  if (swallowed && !name.startsWith('limit_')) {
    refuse(directive, `a ; is missing before ${swallowed}`);
  }
  if (!LIMITS.includes(name) && /limit_(req|conn|zone)/i.test(name)) {
    const hint = unknownKeyMessage(name, LIMIT_LOOKALIKES).replace('key', 'directive');
    refuse(directive, `${name}: ${hint}`);
  }
}

function whyLeftOut({ name, args }: Directive): string | undefined {
  const [first] = args;
  if (/^(proxy_)?limit_rate$/.test(name) && first !== '0') {
    return `${name} is left out, as Weirgate does not limit bytes a second`;
  }
  if (name === 'stream' || name === 'mail') {
    return `${name} is left out, as Weirgate proxies only HTTP`;
  }
  if (name === 'merge_slashes' && first === 'off') {
    return 'merge_slashes off is left out, so a route reads // as /';
  }
  if (name === 'mirror' && first !== 'off') {
    return 'mirror is left out, so no copy of a request is sent';
  }
  if (name === 'set' && /^\$(args|limit_rate)$/.test(first ?? '')) {
    return `set ${first} is left out`;
  }
  return undefined;
}

function* placesForLimits(block: Block, isTop = true): Generator<Directive> {
  for (const directive of block) {
    if (isTop || !directive.name.endsWith('_zone')) yield directive;
    if (/^(server|location)$/.test(directive.name)) {
      yield* placesForLimits(directive.block ?? [], false);
    }
  }
}

/** Reports the locations that nginx reaches in ways that a policy lacks. */
export function auditLocations({ root, flows }: Server, findings: Findings): void {
  const choices = choicesIn(root);
  const passedThrough = new Set(flows.flatMap(({ outcome }) => outcome.stages));
  reportLookalikes(withNested(root), findings);
  for (const location of withNested(root)) {
    for (const { place, args } of inherited(location.context, 'error_page')) {
      const uri = args.at(-1) ?? '';
      const page = uri.startsWith('/')
        ? locationFor(choices, uri.replace(/[?$].*/s, ''))
        : namedLocation(root, uri);
      if (uri.startsWith('$') || (page && passOf(page))) {
        findings.lose(place, `error_page is left out, so no request goes on to ${uri}`);
      }
    }
    const [limit] = [...all(location.block, 'limit_req'), ...all(location.block, 'limit_conn')];
    if (limit && location !== root && !passedThrough.has(location)) {
      findings.note(limit.place, `${limit.name} is left out, as no caller's request gets to it`);
    }
  }
}

/** A limit ignores letter case and a trailing slash, so it cannot tell such locations apart. */
function reportLookalikes(locations: readonly Location[], findings: Findings): void {
  const contentOf = ({ block }: Location): string =>
    JSON.stringify(block, ['name', 'args', 'block']);
  const firsts = new Map<string, Location>();
  for (const location of locations.filter(({ path, modifier }) => path && modifier !== '@')) {
    const { path, place } = location;
    if (isRegex(location)) continue;
    const spelling = path.toLowerCase().replace(/\/$/, '');
    const twin = firsts.get(spelling) ?? location;
    firsts.set(spelling, twin);
    if (twin.path !== path && contentOf(twin) !== contentOf(location)) {
      findings.lose(place, `a limit cannot tell ${path} from ${twin.path}, and may apply to both`);
    }
  }
}
