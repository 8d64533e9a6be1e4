// Kong's services, upstreams and targets.

import type { Findings } from '../findings.ts';
import { NO_ROUTE, socketUrlsOf, type Target, type UpstreamTls } from '../routes.ts';
import { always, type Choices } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { prefix } from '../selection/pattern.ts';
import type { Certificates } from './certificates.ts';
import { type Declared, isForGrpcAlone, type Named, runsOver, type Upstream } from './declared.ts';
import type { DenyRules } from './deny-rules.ts';
import { type Entity, isTemplate } from './entity.ts';
import { unknownFieldsProblem } from './fields.ts';
import type { RoutePath } from './router.ts';

const DEFAULT_WEIGHT = 100;
const DEFAULT_TARGET_PORT = 8000;
const LOST_TLS_FIELDS = ['tls_verify_depth', 'tls_sans'];
const GRPC_CALL = where('header:content-type', [prefix('application/grpc')]);
const UNIX_SOCKET = /^([\w+]+:\/\/)?unix:(?!\d)|^\w+\+unix:/;

type Servers = Pick<Target, 'urls' | 'headers' | 'protocol' | 'tls'> & {
  readonly basePath: string;
};

/** Finds where each route sends its requests, and closes those that a policy would send otherwise. */
export class Targets {
  /** For each service, its servers or why a policy cannot name them. */
  private readonly servers = new Map<Named, Servers | string>();

  constructor(
    private readonly declared: Declared,
    private readonly certificates: Certificates,
    private readonly denyRules: DenyRules,
    private readonly findings: Findings,
  ) {}

  /** A route for gRPC alone takes no other request, as its upstream may serve those too. */
  choicesFor(routePath: RoutePath): Choices<Target | typeof NO_ROUTE | undefined> {
    const target = this.of(routePath);
    if (!target || !isForGrpcAlone(routePath.route.entity)) return always(target);
    return [{ when: GRPC_CALL, outcome: target }, ...always<typeof NO_ROUTE>(NO_ROUTE)];
  }

  private of(routePath: RoutePath): Target | undefined {
    const { route, stripPrefix } = routePath;
    const { service, entity } = route;
    if (!service)
      return this.withoutUpstream(routePath, entity, `the route ${route.name} has no service`);
    if (!runsOver(entity, 'http') && !runsOver(entity, 'https') && !isForGrpcAlone(entity))
      return this.withoutUpstream(
        routePath,
        entity,
        `the route ${route.name} is not for plain requests`,
      );
    const servers = this.servers.get(service) ?? this.serversOf(service);
    this.servers.set(service, servers);
    if (typeof servers === 'string')
      return this.withoutUpstream(
        routePath,
        service.entity,
        `the service ${service.name} ${servers}`,
      );

    this.closeIfPathDiffers(routePath, servers.basePath);
    const preservesHost = entity.flag('preserve_host') ?? false;
    const headers = preservesHost ? undefined : servers.headers;
    const timeoutMs = service.entity.number('read_timeout');
    const { urls, protocol, tls } = servers;
    return { urls, stripPrefix, preservesHost, headers, timeoutMs, protocol, tls };
  }

  private withoutUpstream(routePath: RoutePath, { place }: Entity, reason: string): undefined {
    const remedy = 'add an entry to routes for these requests';
    this.denyRules.closePath(routePath, { label: 'no-upstream', place, reason, remedy });
  }

  private closeIfPathDiffers(routePath: RoutePath, basePath: string): void {
    const { route, path, stripPrefix, cannotStrip } = routePath;
    // Under v1, Kong puts no slash between the service's path and the rest.
    const isJoined =
      route.entity.text('path_handling') === 'v1' &&
      !basePath.endsWith('/') &&
      stripPrefix !== path;
    if (!cannotStrip && !isJoined) return;
    this.denyRules.closePath(routePath, {
      label: 'other-path',
      place: route.entity.place,
      reason: `${cannotStrip ? 'strip_path' : 'path_handling: v1'} cannot be done for ${path}`,
      remedy: 'make the upstream take the path that the policy sends',
    });
  }

  private serversOf({ entity }: Named): Servers | string {
    const [protocol = 'http', name = '', port = '80', path = ''] = [
      'protocol',
      'host',
      'port',
      'path',
    ].map((key) => entity.text(key));
    const written = entity.text('url') ?? `${protocol}://${name}:${port}${path}`;
    const httpVersion = /^grpcs?:/i.test(written) ? 'http2' : undefined;
    const [, socket] = /^(?:(?:http|grpc):\/\/)?(unix:\/.*?)(?::80)?$/.exec(written) ?? [];
    if (socket) return onSockets([socket], 'http', '', httpVersion);
    if (UNIX_SOCKET.test(written)) return 'is on a Unix socket that a policy cannot name';
    if (isTemplate(written) || written.includes('$')) return 'has a template in its URL';
    const url = URL.parse(written.replace(/^grpc(s?):/i, 'http$1:'));
    if (!url || !/^https?:$/.test(url.protocol)) return 'has no plain HTTP URL';

    const upstream = this.declared.upstreams.get(url.hostname);
    const members = upstream ? this.membersOf(upstream) : [url.host];
    if (members.some((member) => UNIX_SOCKET.test(member)))
      return onSockets(members, url.protocol.slice(0, -1), url.pathname, httpVersion);
    const urls = members.map(
      (each) => `${url.protocol}//${each}${url.pathname.replace(/\/$/, '')}`,
    );
    if (urls.length === 0 || urls.some((each) => isTemplate(each) || !URL.canParse(each)))
      return 'has no usable targets';
    const tls = url.protocol === 'https:' ? this.tlsOf(entity, upstream?.entity) : undefined;
    const host = upstream && this.hostOf(upstream.entity, urls);
    const headers = host ? { Host: host } : undefined;
    return { urls, basePath: url.pathname, headers, protocol: httpVersion, tls };
  }

  private membersOf({ entity, targets }: Upstream): string[] {
    const weightOf = (target: Entity): number => target.number('weight') ?? DEFAULT_WEIGHT;
    const members = targets.filter((target) => {
      const problem = target.flag('failover')
        ? 'a pool has no failover'
        : unknownFieldsProblem(target, 'target');
      if (problem) this.findings.lose(target.place, `${problem}, so the target is left out`);
      return !problem && weightOf(target) > 0;
    });
    const isSticky =
      (entity.text('hash_on') ?? 'none') !== 'none' ||
      entity.text('algorithm') === 'sticky-sessions';
    if ((isSticky && members.length > 1) || new Set(members.map(weightOf)).size > 1) {
      this.findings.lose(
        entity.place,
        'Weirgate picks the least busy target, with no weights or hashing',
      );
    }
    return members
      .map((target) => target.text('target') ?? '')
      .map((host) => (/:\d+$|^unix:\//.test(host) ? host : `${host}:${DEFAULT_TARGET_PORT}`));
  }

  /** Kong puts the target's port after `host_header`, unless that is the scheme's own. */
  private hostOf(upstream: Entity, urls: readonly string[]): string | undefined {
    const name = upstream.text('host_header');
    if (name === undefined) return undefined;
    const [port, ...others] = new Set(urls.map((url) => new URL(url).port));
    if (others.length === 0) return port ? `${name}:${port}` : name;
    this.findings.lose(
      upstream.place,
      "Kong put each target's own port after host_header, and the policy sends it with none",
    );
    return name;
  }

  private tlsOf(service: Entity, upstream: Entity | undefined): UpstreamTls {
    for (const key of LOST_TLS_FIELDS.filter((each) => !service.isEmpty(each)))
      this.findings.lose(service.place, `${key} is left out, so this upstream may give 502s`);
    if (!service.flag('tls_verify')) {
      this.findings.lose(
        service.place,
        "without tls_verify Kong took any certificate, and Weirgate checks this upstream's: if no public authority signed it, set ca",
      );
    }
    const servername = upstream?.text('host_header');
    return { servername, ...this.certificates.towards(service, upstream) };
  }
}

function onSockets(
  members: readonly string[],
  scheme: string,
  basePath: string,
  protocol: Target['protocol'],
): Servers | string {
  const urls = socketUrlsOf(members, scheme, basePath);
  if (Array.isArray(urls)) return { urls, basePath: '/', protocol };
  return `is left out, as ${urls ?? 'a policy cannot name its Unix socket'}`;
}
