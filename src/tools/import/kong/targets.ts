// Kong's services, upstreams and targets.

import type { Findings } from '../findings.ts';
import type { Target } from '../routes.ts';
import type { Closures } from './closures.ts';
import { type Declared, type Named, runsOver, type Upstream } from './declared.ts';
import { type Entity, isTemplate } from './entity.ts';
import { unknownFieldsProblem } from './fields.ts';
import type { RoutePath } from './router.ts';

const DEFAULT_WEIGHT = 100;
const DEFAULT_TARGET_PORT = 8000;
const TLS_FIELDS = ['client_certificate', 'ca_certificates', 'tls_verify_depth', 'tls_sans'];
const UNIX_SOCKET = /^([\w+]+:\/\/)?unix:(?!\d)|^\w+\+unix:/;

type Servers = Pick<Target, 'urls' | 'headers'> & { readonly basePath: string };

/** Finds where each route sends its requests, and closes those that a policy would send otherwise. */
export class Targets {
  /** For each service, its servers or why a policy cannot name them. */
  private readonly servers = new Map<Named, Servers | string>();

  constructor(
    private readonly declared: Declared,
    private readonly closures: Closures,
    private readonly findings: Findings,
  ) {}

  of(taker: RoutePath): Target | undefined {
    const { route, stripPrefix } = taker;
    const { service, entity } = route;
    if (!service)
      return this.withoutUpstream(taker, entity, `the route ${route.name} has no service`);
    if (!runsOver(entity, 'http') && !runsOver(entity, 'https'))
      return this.withoutUpstream(
        taker,
        entity,
        `the route ${route.name} is not for plain requests`,
      );
    const servers = this.servers.get(service) ?? this.serversOf(service);
    this.servers.set(service, servers);
    if (typeof servers === 'string')
      return this.withoutUpstream(taker, service.entity, `the service ${service.name} ${servers}`);

    this.closeIfPathDiffers(taker, servers.basePath);
    const preservesHost = entity.flag('preserve_host') ?? false;
    const headers = preservesHost ? undefined : servers.headers;
    const timeoutMs = service.entity.number('read_timeout');
    return { urls: servers.urls, stripPrefix, preservesHost, headers, timeoutMs };
  }

  private withoutUpstream(taker: RoutePath, { place }: Entity, reason: string): undefined {
    const remedy = 'add an entry to routes for these requests';
    this.closures.closePath(taker, { label: 'no-upstream', place, reason, remedy });
  }

  private closeIfPathDiffers(taker: RoutePath, basePath: string): void {
    const { route, path, stripPrefix, cannotStrip } = taker;
    // Under v1, Kong puts no slash between the service's path and the rest.
    const isJoined =
      route.entity.text('path_handling') === 'v1' &&
      !basePath.endsWith('/') &&
      stripPrefix !== path;
    if (!cannotStrip && !isJoined) return;
    this.closures.closePath(taker, {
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
    if (UNIX_SOCKET.test(written)) return 'is on a Unix socket';
    if (isTemplate(written) || written.includes('$')) return 'has a template in its URL';
    const url = URL.parse(written);
    if (!url || !/^https?:$/.test(url.protocol)) return 'has no plain HTTP URL';

    const upstream = this.declared.upstreams.get(url.hostname);
    const members = upstream ? this.membersOf(upstream) : [url.host];
    if (members.some((member) => UNIX_SOCKET.test(member))) return 'has a target on a Unix socket';
    const urls = members.map(
      (each) => `${url.protocol}//${each}${url.pathname.replace(/\/$/, '')}`,
    );
    if (urls.length === 0 || urls.some((each) => isTemplate(each) || !URL.canParse(each)))
      return 'has no usable targets';
    if (url.protocol === 'https:') this.reportTls(entity, upstream?.entity);
    const host = upstream && this.hostOf(upstream.entity, urls);
    return { urls, basePath: url.pathname, headers: host ? { Host: host } : undefined };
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
      .map((host) => (/:\d+$/.test(host) ? host : `${host}:${DEFAULT_TARGET_PORT}`));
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

  private reportTls(service: Entity, upstream: Entity | undefined): void {
    for (const entity of upstream ? [service, upstream] : [service]) {
      for (const key of TLS_FIELDS.filter((each) => !entity.isEmpty(each)))
        this.findings.lose(entity.place, `${key} is left out, so this upstream may give 502s`);
    }
    if (service.flag('tls_verify')) return;
    this.findings.lose(
      service.place,
      "without tls_verify Kong took any certificate, and Weirgate checks this upstream's: if no public authority signed it, set ca",
    );
  }
}
