import { unknownKeyMessage } from '../../../config/problems.ts';
import { abridged, type Findings } from '../findings.ts';
import { NO_RE2 } from '../selection/regex.ts';
import { all, type Block, type Directive, inherited, refuse, within } from './directive.ts';
import { isRedirect } from './handling.ts';
import {
  choicesIn,
  describeLocation,
  isRegex,
  type Location,
  locationFor,
  passOf,
  withNested,
} from './locations.ts';
import { limitsText, type Server } from './servers.ts';

const IMPORTED = ['req', 'conn'].flatMap((family) =>
  ['', '_zone', '_status', '_dry_run', '_log_level'].map((suffix) => `limit_${family}${suffix}`),
);
const LIMITING = [...IMPORTED, 'limit_rate', 'limit_rate_after', 'limit_except'];
const GUARD = /^(deny|auth_basic|auth_request|auth_jwt|limit_except|ssl_verify_client|internal)$/;

/** Goes through every directive, so that none that limits or guards is passed over in silence. */
export function reportDirectives(top: Block, http: Block, findings: Findings): void {
  const read = new Set(readable(http));
  const guards = new Map<string, Directive[]>();
  for (const directive of within(top)) {
    const { name, args, place } = directive;
    const swallowed = args.find((arg) => IMPORTED.includes(arg));
    if (swallowed && !name.startsWith('limit_'))
      refuse(directive, `a ; is missing before ${swallowed}`);
    if (IMPORTED.includes(name)) {
      if (!read.has(directive))
        findings.lose(place, `${name} is not read in this block, and is left out`);
    } else if (/^(proxy_)?limit_rate$/.test(name)) {
      if (args[0] !== '0')
        findings.lose(place, `${name} is left out, as Weirgate does not limit bytes a second`);
    } else if (/limit_(req|conn|zone)/i.test(name)) {
      refuse(
        directive,
        `${name}: ${unknownKeyMessage(name, LIMITING).replace('key', 'directive')}`,
      );
    } else if (name.includes('_by_lua') && /resty[./]limit/.test(args.join())) {
      findings.lose(place, 'limits in Lua are left out');
    }
    if (guardsAccess(directive) && !guards.get(name)?.push(directive))
      guards.set(name, [directive]);
  }
  for (const [name, directives] of guards) {
    const [first = '', ...more] = new Set(directives.map(({ place }) => place));
    const also = more.length > 0 ? ` (also at ${abridged(more, 3)})` : '';
    findings.note(first, `${name} is left out, so Weirgate lets in what it kept out${also}`);
  }
}

const guardsAccess = ({ name, args: [first = ''] }: Directive): boolean =>
  (GUARD.test(name) && first !== 'off') || (name === 'return' && /^(40[1345]|444)$/.test(first));

function* readable(block: Block, isTop = true): Generator<Directive> {
  for (const directive of block) {
    if (isTop || !directive.name.endsWith('_zone')) yield directive;
    if (/^(server|location)$/.test(directive.name)) yield* readable(directive.block ?? [], false);
  }
}

/** Where nginx may send a request that it cannot serve from a file. */
function* redirectsFrom({ context, path }: Location): Generator<[Directive, string]> {
  const folder = path.startsWith('/') ? path.replace(/[^/]*$/, '') : '/';
  for (const directive of inherited(context, 'index')) {
    for (const file of directive.args)
      yield [directive, file.startsWith('/') ? file : folder + file];
  }
  for (const directive of inherited(context, 'error_page')) {
    const uri = directive.args.at(-1) ?? '';
    if (uri.startsWith('/')) yield [directive, uri.replace(/[?$].*/s, '')];
  }
}

/** Reports the locations that a policy cannot tell apart, or that nginx answers itself. */
export function reportLocations({ root, handlings }: Server, findings: Findings): void {
  const locations = withNested(root);
  const limitsAt = (location: Location): string => limitsText({ stages: [location] });
  const limitsVary = new Set(locations.map(limitsAt)).size > 1;
  const report = (place: string, message: string): void =>
    limitsVary ? findings.lose(place, message) : findings.note(place, message);
  const met = new Set(handlings.flatMap(({ outcome }) => outcome.stages));
  const chosen = new Set(handlings.map(({ outcome }) => outcome.location));
  const isNamedElsewhere = ({ modifier, path, context }: Location): boolean =>
    modifier === '@' &&
    [...within(root.block), ...(context.at(-1) ?? [])].some(
      ({ name, args }) =>
        !/^(location|try_files)$/.test(name) && args.some((arg) => arg.includes(`@${path}`)),
    );

  const choices = choicesIn(root);
  for (const { location, stages } of new Set(handlings.map(({ outcome }) => outcome))) {
    const last = stages.at(-1);
    if (last && (passOf(last) || limitsText({ stages }))) continue;
    for (const [{ name, place }, uri] of redirectsFrom(last ?? location)) {
      const target = locationFor(choices, uri);
      if (target && passOf(target) && limitsAt(target))
        findings.lose(place, `the requests that ${name} sends to ${uri} do not meet its limits`);
    }
  }

  const early: string[] = [];
  for (const location of locations) {
    const { place, block, pattern } = location;
    const [own] = [...all(block, 'limit_req'), ...all(block, 'limit_conn')];
    if (isRegex(location) && !pattern) {
      report(place, `${location.path} ${NO_RE2}, so its requests go by the other locations`);
    } else if (
      own &&
      !met.has(location) &&
      (isNamedElsewhere(location) || all(block, 'internal').length > 0)
    ) {
      findings.lose(
        own.place,
        `${own.name} is left out, as only a redirect inside nginx leads here`,
      );
    } else if (own && !met.has(location) && chosen.has(location) && location !== root) {
      findings.note(own.place, `${own.name} does nothing here, as return answers first`);
    }
    const answering = all(block, 'if').find((each) => all(each.block, 'return').length > 0);
    if (answering && (met.has(location) || location === root)) early.push(answering.place);
    const rewrites = [block, ...all(block, 'if').map((each) => each.block)].flatMap((each) =>
      all(each, 'rewrite'),
    );
    for (const rewrite of rewrites) {
      if (isRedirect(rewrite) || (rewrite.args[2] === 'break' && location !== root)) continue;
      report(
        rewrite.place,
        'this rewrite is left out, so requests meet the limits of the path that they were sent with',
      );
    }
  }

  if (early[0]) {
    const also = early.length > 1 ? ` (also at ${abridged(early.slice(1), 3)})` : '';
    findings.note(
      early[0],
      `requests that this if answers now meet the limits, and go upstream${also}`,
    );
  }
  const unproxied = handlings.filter(
    ({ outcome }) => outcome.location !== root && !outcome.stages.some(passOf),
  );
  const names = [...new Set(unproxied.map(({ outcome }) => describeLocation(outcome.location)))];
  if (names.length > 0) {
    findings.note(
      root.place,
      `nginx answers ${abridged(names)} itself, and Weirgate can only route such requests like the rest`,
    );
  }
}
