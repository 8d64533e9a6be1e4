import type { Findings } from '../findings.ts';
import { always, type Choice, type Choices, simplified } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { NO_RE2, regexOf, widerRegex } from '../selection/regex.ts';
import { all, type Block, type Directive, inherited, refuse, within } from './directive.ts';
import { type Flow, flowsIn } from './flow.ts';
import { hostChoices, spelledOut } from './host-names.ts';
import { type Listener, listenersOf } from './listeners.ts';
import { isPass, type Location, serverLocation } from './locations.ts';

const ONLY_IN_SERVERS = /^(location|if|return|rewrite|try_files|limit_except|listen|server_name)$/;

export interface Server {
  readonly root: Location;
  readonly names: readonly string[];
  readonly listeners: readonly Listener[];
  readonly flows: Choices<Flow>;
}

/** The servers of the one socket that the gateway stands in for, chosen by host. */
export interface Site {
  readonly listener: Listener;
  readonly servers: Choices<Server>;
  /** All of them, with the default one first. */
  readonly onSocket: readonly Server[];
}

/** A gateway has one port. Servers on other sockets may be private, so they are left out. */
export function siteOf(http: Block, place: string, findings: Findings): Site {
  const servers = serversOf(http, place);
  const listener = mainListener(servers);
  const kept = serversOn(listener, servers);
  for (const server of servers.filter((each) => !kept.includes(each))) {
    const message = `this server is left out, as it listens on ${server.listeners[0]?.socket} and the policy stands in for ${listener.socket}`;
    if (onlyRedirects(server)) findings.note(server.root.place, message);
    else findings.lose(server.root.place, `${message}: give it a policy of its own`);
  }
  const isDefault = ({ listeners }: Server): boolean =>
    listeners.some((each) => each.socket === listener.socket && each.isDefault);
  const fallback = kept.find(isDefault) ?? (kept[0] as Server);
  const choices = simplified([...byName(kept, findings), ...always(fallback)]);
  return { listener, servers: choices, onSocket: [...new Set([fallback, ...kept])] };
}

/** A fragment may be the inside of a server, or have limits and no server at all. */
function serversOf(http: Block, place: string): Server[] {
  const servers = all(http, 'server').filter(({ block }) => block);
  if (servers.length === 0)
    return [serverOf({ name: 'server', args: [], place, block: http }, http)];
  const stray = http.find((each) => ONLY_IN_SERVERS.test(each.name) || isPass(each));
  if (stray) refuse(stray, `${stray.name} must be inside a server`);
  return servers.map((directive) => serverOf(directive, http));
}

function serverOf(directive: Directive, http: Block): Server {
  const root = serverLocation(directive, http);
  return {
    root,
    names: all(root.block, 'server_name').flatMap(({ args }) => args),
    listeners: listenersOf(root.block),
    flows: flowsIn(root),
  };
}

const serversOn = ({ socket }: Listener, servers: readonly Server[]): Server[] =>
  servers.filter(({ listeners }) => listeners.some((each) => each.socket === socket));

function byName(servers: readonly Server[], findings: Findings): Choice<Server>[] {
  const owners = new Map<string, Server>();
  const regexes: Choice<Server>[] = [];
  for (const server of servers) {
    for (const name of server.names.filter((each) => !/^_?$/.test(each)).flatMap(spelledOut)) {
      if (name.startsWith('~')) regexes.push(byRegex(name, server, findings));
      else if (!owners.has(name.toLowerCase())) owners.set(name.toLowerCase(), server);
    }
  }
  return [...hostChoices(owners), ...regexes];
}

function byRegex(name: string, server: Server, findings: Findings): Choice<Server> {
  const [source, ignoresCase] = [name.slice(1), /[A-Z]/.test(name)];
  const regex = regexOf(source, ignoresCase);
  if (regex) return { when: where('host', [regex]), outcome: server };
  const { place } = server.root;
  findings.lose(place, `${name} ${NO_RE2}, so the policy refuses the hosts that may match it`);
  const block = [{ name: 'return', args: ['404'], place }];
  const refusing = serverOf({ name: 'server', args: [], place, block }, []);
  return { when: where('host', [widerRegex(source, ignoresCase)]), outcome: refusing };
}

export const hasLimits = ({ context }: Location): boolean =>
  inherited(context, 'limit_req').length + inherited(context, 'limit_conn').length > 0;

const proxies = ({ root, flows }: Server): boolean =>
  flows.some(({ outcome }) => outcome.stages.length > 0) && [...within(root.block)].some(isPass);

/** As a server does that sends HTTP on to HTTPS, and perhaps answers ACME's challenges. */
const onlyRedirects = (server: Server): boolean =>
  !proxies(server) &&
  simplified(server.flows).every(
    ({ outcome: { stages, location } }) => stages.length === 0 || /well-known/.test(location.path),
  );

/** The socket that is most likely the public one. Each test counts for more than those after it. */
function mainListener(servers: readonly Server[]): Listener {
  const sockets = new Map<string, Listener>();
  for (const listener of servers.flatMap(({ listeners }) => listeners)) {
    // What one server asks of a socket holds for all that share it.
    const { isTls, hasProxyProtocol } = sockets.get(listener.socket) ?? listener;
    sockets.set(listener.socket, {
      ...listener,
      isTls: isTls || listener.isTls,
      hasProxyProtocol: hasProxyProtocol || listener.hasProxyProtocol,
    });
  }
  const proxying = new Set(servers.filter(proxies));
  const ranked = [...sockets.values()].map((listener) => {
    const own = serversOn(listener, servers);
    const limited = own.flatMap(({ flows }) =>
      flows.filter(({ outcome }) => outcome.stages.some(hasLimits)),
    );
    const tests = [
      own.some((server) => proxying.has(server)),
      !listener.isLocal,
      /^(80|443)$/.test(listener.port),
      limited.length,
      listener.isTls,
      own.length,
    ];
    return { listener, scores: tests.map(Number) };
  });
  ranked.sort((a, b) => b.scores.map((score, i) => score - (a.scores[i] ?? 0)).find(Boolean) ?? 0);
  return ranked[0]?.listener as Listener;
}
