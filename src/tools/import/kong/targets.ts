import type { Findings } from '../findings.ts';
import type { Target } from '../routes.ts';
import type { Entity } from './entity.ts';
import type { Way } from './router.ts';

const DEFAULT_WEIGHT = 100;
const DEFAULT_TARGET_PORT = 8000;

/** Where a route's service sends its requests. */
export function targetOf(
  { route, stripPrefix }: Way,
  root: Entity,
  findings: Findings,
): Target | undefined {
  const service = route.service?.entity;
  const url = service && urlOf(service);
  if (!service || !url || !/^https?:$/.test(url.protocol) || /[${}]/.test(url.host)) {
    findings.note(
      (service ?? route.entity).place,
      `the route ${route.name} has no service with a plain HTTP URL, and is left out of routes`,
    );
    return undefined;
  }
  const upstream = root
    .children('upstreams')
    .find((each) => each.text('name')?.toLowerCase() === url.hostname);
  const hosts = upstream ? membersOf(upstream, root, findings) : [url.host];
  const urls = hosts.map((host) => `${url.protocol}//${host}${url.pathname.replace(/\/$/, '')}`);
  if (urls.length === 0 || !urls.every((each) => URL.canParse(each))) {
    findings.note(
      service.place,
      `${url.hostname} has no usable targets, so ${route.name} is left out of routes`,
    );
    return undefined;
  }
  const preservesHost = route.entity.flag('preserve_host') ?? false;
  return { urls, stripPrefix, preservesHost, timeoutMs: service.number('read_timeout') };
}

function urlOf(service: Entity): URL | null {
  const [protocol = 'http', host = '', port, path = ''] = ['protocol', 'host', 'port', 'path'].map(
    (key) => service.text(key),
  );
  return URL.parse(service.text('url') ?? `${protocol}://${host}:${port ?? 80}${path}`);
}

function membersOf(upstream: Entity, root: Entity, findings: Findings): string[] {
  const references = [upstream.text('name'), upstream.text('id')];
  const weightOf = (target: Entity): number => target.number('weight') ?? DEFAULT_WEIGHT;
  const targets = [
    ...upstream.children('targets'),
    ...root
      .children('targets')
      .filter((each) => references.includes(each.reference('upstream') ?? '')),
  ].filter((target) => weightOf(target) > 0);
  const isHashed = targets.length > 1 && (upstream.text('hash_on') ?? 'none') !== 'none';
  if (isHashed || new Set(targets.map(weightOf)).size > 1) {
    findings.note(
      upstream.place,
      'Weirgate picks the least busy target, with no weights or hashing',
    );
  }
  return targets
    .map((target) => target.text('target') ?? '')
    .map((host) => (/:\d+$/.test(host) ? host : `${host}:${DEFAULT_TARGET_PORT}`));
}
