import type { Findings } from '../findings.ts';
import { always, type Choice, type Choices, simplified } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { NO_RE2, regexOf } from '../selection/regex.ts';
import { all, type Block, type Directive, inherited } from './directive.ts';
import { type Handling, handlingsIn } from './handling.ts';
import { hostChoices, spelledOut } from './host-names.ts';
import { describeLocation, type Location, passOf, serverLocation } from './locations.ts';

export interface Server {
  readonly root: Location;
  readonly names: readonly string[];
  readonly ports: readonly string[];
  readonly defaultPorts: readonly string[];
  readonly handlings: Choices<Handling>;
}

/** A fragment may be the inside of a server, or have limits and no server at all. */
export function serversOf(http: Block, place: string): Server[] {
  const servers = all(http, 'server').filter(({ block }) => block);
  const isInside = servers.length === 0 || all(http, 'location').length > 0;
  if (isInside) servers.push({ name: 'server', args: [], place, block: http });
  return servers.map((directive) => serverOf(directive, http));
}

function serverOf(directive: Directive, http: Block): Server {
  const root = serverLocation(directive, http);
  const listens = all(root.block, 'listen').map(({ args }) => args);
  const portOf = ([address = '']: readonly string[]): string =>
    address.startsWith('unix:') ? address : (/(?:^|:)(\d+)$/.exec(address)?.[1] ?? '80');
  return {
    root,
    names: all(root.block, 'server_name').flatMap(({ args }) => args),
    ports: listens.length > 0 ? listens.map(portOf) : ['80'],
    defaultPorts: listens
      .filter((args) => args.some((arg) => /^default(_server)?$/.test(arg)))
      .map(portOf),
    handlings: handlingsIn(root),
  };
}

/** The limits that a location meets, as text that is equal where they are. */
export function limitsText({ stages }: Pick<Handling, 'stages'>): string {
  return stages
    .flatMap(({ context }) => [
      ...inherited(context, 'limit_req'),
      ...inherited(context, 'limit_conn'),
    ])
    .map(({ args }) => args.join(' '))
    .join(';');
}

const limitedPlaces = ({ handlings }: Server): string[] =>
  handlings.flatMap(({ outcome }) => {
    const limits = limitsText(outcome);
    return limits ? [`${describeLocation(outcome.location)} ${limits}`] : [];
  });

/** As a server does that only sends HTTP on to HTTPS, and answers ACME's challenges. */
function onlyRedirects({ handlings }: Server): boolean {
  const rest = handlings.find(({ when }) => when.length === 0)?.outcome;
  return rest?.stages.length === 0 && !handlings.some(({ outcome }) => outcome.stages.some(passOf));
}

/** Chooses by host. A gateway has one port, so the port with the most limits has the first say. */
export function serverChoices(servers: readonly Server[], findings: Findings): Choices<Server> {
  const port = mainPort(servers);
  const main = servers.filter(({ ports }) => ports.includes(port));
  const fallback =
    main.find(({ defaultPorts }) => defaultPorts.includes(port)) ?? (main[0] as Server);
  const others = servers.filter((server) => !main.includes(server) && !onlyRedirects(server));

  const owners = new Map<string, Server>();
  const regexes: Choice<Server>[] = [];
  // A name that only redirects on one port belongs to the server that it redirects to.
  const claimants = [...main, ...others].sort(
    (a, b) =>
      Number(onlyRedirects(a) && others.length > 0) - Number(onlyRedirects(b) && others.length > 0),
  );
  for (const server of claimants) {
    const names = server.names.filter((name) => /^[^_$]|^_./.test(name));
    const rivals = new Set(names.length === 0 && server !== fallback ? [fallback] : []);
    for (const name of names.flatMap(spelledOut)) {
      const regex = name.startsWith('~') && regexOf(name.slice(1), /[A-Z]/.test(name));
      const owner = owners.get(name.toLowerCase());
      if (regex) regexes.push({ when: where('host', [regex]), outcome: server });
      else if (regex === undefined) findings.lose(server.root.place, `the name ${name} ${NO_RE2}`);
      else if (owner) rivals.add(owner);
      else owners.set(name.toLowerCase(), server);
    }
    if (!main.includes(server)) reportPort(server, [...rivals], findings);
  }
  return simplified([...hostChoices(owners), ...regexes, ...always(fallback)]);
}

function mainPort(servers: readonly Server[]): string {
  const weights = new Map<string, number>();
  for (const server of servers) {
    const weight = onlyRedirects(server) ? 0 : 1 + limitedPlaces(server).length * servers.length;
    for (const port of new Set(server.ports)) weights.set(port, (weights.get(port) ?? 0) + weight);
  }
  return [...weights].sort(([, a], [, b]) => b - a)[0]?.[0] as string;
}

function reportPort(server: Server, rivals: readonly Server[], findings: Findings): void {
  const { place } = server.root;
  const own = limitedPlaces(server).join();
  if (rivals.length === 0) {
    findings.note(place, 'a gateway has one port, so this server is told apart by its names alone');
  }
  for (const rival of rivals.filter((each) => each !== server)) {
    const message = `only its port tells this server from the one at ${rival.root.place}, and a gateway has one port: give it a policy of its own`;
    if (own === '' || own === limitedPlaces(rival).join()) findings.note(place, message);
    else findings.lose(place, message);
  }
}
