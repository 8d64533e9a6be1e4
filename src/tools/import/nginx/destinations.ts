// Works out which upstream nginx sends each request to, or why the policy can send it to none.

import { isRefusalStatus } from '../draft.ts';
import { abridged, type Findings } from '../findings.ts';
import { NO_ROUTE } from '../routes.ts';
import { always, type Choices, chain, simplifiedByValue } from '../selection/choices.ts';
import { compacted, where } from '../selection/condition.ts';
import { is } from '../selection/pattern.ts';
import { NO_RE2 } from '../selection/regex.ts';
import { canBeWritten } from '../selection/written-match.ts';
import { deniesEveryone } from './addresses.ts';
import { all, type Block, type Directive, inherited } from './directive.ts';
import { type Flow, isInternal, isRedirect, namedLocation } from './flow.ts';
import { describeLocation, isRegex, type Location, passOf, withNested } from './locations.ts';
import { CLOSES_CONNECTION } from './refusals.ts';
import { type Effect, effectsOf, type PrefixSwap } from './rewrite-phase.ts';
import type { Server, Site } from './servers.ts';
import { targetsOf } from './targets.ts';
import { type Destination, isTarget, type Unrouted, unrouted } from './unrouted.ts';
import type { Variables } from './variables.ts';

export function destinationsOf(
  { servers }: Site,
  http: Block,
  variables: Variables,
  findings: Findings,
): Choices<Destination> {
  const destinations = chain(servers, (server) =>
    simplifiedByValue(
      new ServerWalk(server, http, variables.within(server), findings).destinations(),
    ),
  );
  return simplifiedByValue(destinations).map(({ when, outcome }) => {
    if (!isTarget(outcome) || canBeWritten(compacted(when))) return { when, outcome };
    const reason = `a route to ${outcome.urls[0]} would need two patterns for one field`;
    return { when, outcome: unrouted(servers[0]?.outcome.root.place ?? '', 'overlap', reason) };
  });
}

/** Follows requests through the locations of one server. */
class ServerWalk {
  constructor(
    private readonly server: Server,
    private readonly http: Block,
    private readonly variables: Variables,
    private readonly findings: Findings,
  ) {}

  destinations(): Choices<Destination> {
    const { root, flows } = this.server;
    return chain(effectsOf(root, this.variables), ({ stoppedBy }) =>
      stoppedBy
        ? always(stopped(stoppedBy, root))
        : [...this.slashRedirects(), ...chain(flows, (flow) => this.start(flow))],
    );
  }

  /** nginx redirects /api to a proxied /api/, before it tries any regular expression. */
  private slashRedirects(): Choices<Destination> {
    const { root } = this.server;
    const plain = withNested(root).filter((each) => each.pattern && !isRegex(each));
    const paths = new Set(plain.map(({ path }) => path));
    const bare = plain
      .filter((each) => /.\/$/.test(each.path) && passOf(each))
      .map(({ path }) => path.slice(0, -1))
      .filter((path) => !paths.has(path));
    if (bare.length > 0) {
      const message = `nginx redirects to add a slash to ${abridged(bare)}, and the policy answers 404`;
      this.findings.note(root.place, message);
    }
    return bare.map((path) => ({ when: where('path', [is(path)]), outcome: NO_ROUTE }));
  }

  private start({ location }: Flow): Choices<Destination> {
    const { place, path, isApproximate } = location;
    if (isInternal(location)) return always(undefined);
    if (!isApproximate) return this.follow([location], undefined);
    return always(unrouted(place, path, `${path} ${NO_RE2}, and some requests may match it`));
  }

  /** `visited` has the current location first, and then those whose `try_files` led to it. */
  private follow(
    visited: readonly [Location, ...Location[]],
    earlierSwap: PrefixSwap | undefined,
  ): Choices<Destination> {
    const { server, http, variables, findings } = this;
    const [location] = visited;
    const effects = location === server.root ? always({}) : effectsOf(location, variables);
    return chain<Effect, Destination>(effects, (effect) => {
      if (effect.stoppedBy) return always(stopped(effect.stoppedBy, location));
      const swap = effect.swap ?? earlierSwap;
      const [tryFiles] = all(location.block, 'try_files');
      if (tryFiles && !effect.isInIf) return this.tryFiles(tryFiles, visited, swap);
      const pass = effect.pass ?? passOf(location);
      if (!pass) return always(this.ownContent(location));
      return targetsOf({ pass, visited, swap }, http, variables, findings);
    });
  }

  private tryFiles(
    { args, place }: Directive,
    visited: readonly [Location, ...Location[]],
    swap: PrefixSwap | undefined,
  ): Choices<Destination> {
    const [location] = visited;
    const fallback = args.at(-1) ?? '';
    const next = namedLocation(this.server.root, fallback);
    if (!next || visited.includes(next)) {
      if (deniesEveryone(location.context)) return always(undefined);
      const reason = `try_files looks for a file and then goes to ${fallback}, which a route cannot`;
      return always(unrouted(place, location.path, reason));
    }
    const files = args.slice(0, -1).join(' ');
    const message = `Weirgate has no files, so requests go to ${fallback} even where nginx finds ${files}`;
    if (files.includes('$')) this.findings.lose(place, message);
    else this.findings.note(place, message);
    return this.follow([next, ...visited], swap);
  }

  private ownContent(location: Location): Destination {
    const { place, path, context } = location;
    if (deniesEveryone(context)) return undefined;
    if (location !== this.server.root) {
      return unrouted(place, path, `nginx answers location ${describeLocation(location)} itself`);
    }
    const reason = 'this server proxies nothing outside its locations';
    const isLossless = ['root', 'index'].every((name) => inherited(context, name).length === 0);
    return { ...unrouted(place, this.server.names[0] ?? '', reason), isLossless };
  }
}

function stopped(directive: Directive, { path, block }: Location): Unrouted {
  const { name, args, place } = directive;
  const label = path || (all(block, 'server_name')[0]?.args[0] ?? name);
  if (name === 'rewrite') {
    const reason = isRedirect(directive)
      ? 'nginx answers with a redirect here'
      : 'a route cannot change a path as this rewrite does';
    return unrouted(place, label, reason);
  }
  const status = Number(args[0]);
  if (!isRefusalStatus(status)) {
    const answer = status < 300 ? `${status}` : 'a redirect';
    return unrouted(place, label, `nginx answers with ${answer} here`);
  }
  return {
    ...unrouted(place, label, `nginx refuses with ${status} here`),
    status: status === CLOSES_CONNECTION ? undefined : status,
    isLossless: true,
  };
}
