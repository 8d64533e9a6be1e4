import { Names } from '../draft.ts';
import type { Entity } from './entity.ts';

export interface Named {
  readonly name: string;
  readonly entity: Entity;
}

export interface Route extends Named {
  readonly service: Named | undefined;
}

export interface Consumer extends Named {
  readonly credentials: Entity[];
  readonly jwtSecrets: Entity[];
  readonly groups: Named[];
  /** Its entries of `acls`, which are not the same as its consumer groups. */
  readonly aclGroups: Entity[];
}

export interface Upstream extends Named {
  readonly targets: Entity[];
}

/** What a plugin is attached to. With none of these it is global. */
export interface Attachment {
  readonly service?: Named | undefined;
  readonly route?: Route | undefined;
  readonly consumer?: Consumer | undefined;
  readonly group?: Named | undefined;
}

export interface Plugin extends Named, Attachment {
  readonly config: Entity;
}

/** The entities of one kind, which others refer to by name or by id. */
class EntityIndex<Item extends Named> {
  readonly items: Item[] = [];
  private readonly byReference = new Map<string, Item>();
  private readonly names = new Names();

  constructor(private readonly kind: string) {}

  add(entity: Entity, rest: Omit<Item, keyof Named>, unnamed = this.kind): Item {
    const references = ['name', 'username', 'custom_id', 'id'].flatMap(
      (key) => entity.text(key) ?? [],
    );
    const item = { ...rest, entity, name: this.names.take(references[0] ?? unnamed) } as Item;
    for (const reference of references) this.byReference.set(reference, item);
    this.items.push(item);
    return item;
  }

  find(reference: string | undefined): Item | undefined {
    return reference === undefined ? undefined : this.byReference.get(reference);
  }

  ownerOf(entity: Entity): Item {
    return this.namedBy(entity) ?? entity.refuse(this.kind, `this must name its ${this.kind}`);
  }

  namedBy(entity: Entity, key = this.kind): Item | undefined {
    const reference = entity.reference(key);
    if (reference === undefined) return undefined;
    return this.find(reference) ?? entity.refuse(key, `this file has no ${this.kind} ${reference}`);
  }
}

/** All that a file declares, whether an entity is nested in another or names it. */
export class Declared {
  readonly services = new EntityIndex<Named>('service');
  readonly routes = new EntityIndex<Route>('route');
  readonly consumers = new EntityIndex<Consumer>('consumer');
  readonly groups = new EntityIndex<Named>('consumer_group');
  /** By name in lower case, which is how a service's host names one. */
  readonly upstreams = new Map<string, Upstream>();
  /** Those that are enabled, and that run on HTTP. */
  readonly plugins: Plugin[] = [];

  constructor(readonly root: Entity) {
    const { services, routes, consumers, groups } = this;
    for (const entity of root.children('services', this.defaultsOf('service'))) {
      const service = services.add(entity, {});
      for (const route of entity.children('routes', this.defaultsOf('route')))
        routes.add(route, { service }, service.name);
    }
    for (const entity of root.children('routes', this.defaultsOf('route'))) {
      const service = services.namedBy(entity);
      routes.add(entity, { service }, service?.name);
    }
    for (const entity of root.children('consumer_groups')) groups.add(entity, {});
    this.readConsumers();
    this.readUpstreams();

    this.readPlugins(root, {});
    for (const service of services.items) this.readPlugins(service.entity, { service });
    for (const route of routes.items) this.readPlugins(route.entity, { route });
    for (const consumer of consumers.items) this.readPlugins(consumer.entity, { consumer });
    for (const group of groups.items) this.readPlugins(group.entity, { group });
  }

  /** decK fills these in wherever an entity leaves a field out. */
  private defaultsOf(kind: string): Entity {
    return this.root.child('_info').child('defaults').child(kind);
  }

  private readUpstreams(): void {
    const index = new EntityIndex<Upstream>('upstream');
    const targetsIn = (owner: Entity): Entity[] =>
      owner.children('targets', this.defaultsOf('target'));
    for (const entity of this.root.children('upstreams', this.defaultsOf('upstream'))) {
      const name = entity.text('name') ?? entity.refuse('name', 'an upstream needs a name');
      this.upstreams.set(name.toLowerCase(), index.add(entity, { targets: targetsIn(entity) }));
    }
    for (const target of targetsIn(this.root)) index.ownerOf(target).targets.push(target);
  }

  private readConsumers(): void {
    const { root, consumers, groups } = this;
    for (const entity of root.children('consumers')) {
      consumers.add(entity, {
        credentials: entity.children('keyauth_credentials'),
        jwtSecrets: entity.children('jwt_secrets'),
        aclGroups: entity.children('acls'),
        groups: entity.children('groups').flatMap((group) => groups.namedBy(group, 'name') ?? []),
      });
    }
    for (const credential of root.children('keyauth_credentials')) {
      consumers.ownerOf(credential).credentials.push(credential);
    }
    for (const secret of root.children('jwt_secrets')) {
      consumers.ownerOf(secret).jwtSecrets.push(secret);
    }
    for (const entry of root.children('acls')) consumers.ownerOf(entry).aclGroups.push(entry);
    for (const group of groups.items) {
      for (const member of group.entity.children('consumers')) {
        consumers.namedBy(member, member.has('id') ? 'id' : 'username')?.groups.push(group);
      }
    }
    for (const link of root.children('consumer_group_consumers')) {
      consumers.ownerOf(link).groups.push(groups.ownerOf(link));
    }
  }

  private readPlugins(owner: Entity, around: Attachment): void {
    for (const entity of owner.children('plugins')) {
      if (entity.flag('enabled') === false || !isForHttp(entity)) continue;
      const shared = entity.text('_config');
      if (shared && entity.has('config'))
        entity.refuse('_config', 'run deck file render first, to merge _config');
      this.plugins.push({
        name: entity.text('name') ?? entity.refuse('name', 'a plugin needs a name'),
        entity,
        config: shared ? this.root.child('_plugin_configs').child(shared) : entity.child('config'),
        service: around.service ?? this.services.namedBy(entity),
        route: around.route ?? this.routes.namedBy(entity),
        consumer: around.consumer ?? this.consumers.namedBy(entity),
        group: around.group ?? this.groups.namedBy(entity),
      });
    }
  }
}

const STREAM_PROTOCOLS = ['tcp', 'udp', 'tls', 'tls_passthrough'];

/** gRPC and WebSockets share Kong's router and plugins with HTTP. Only streams have their own. */
export function isForHttp(entity: Entity): boolean {
  const protocols = entity.texts('protocols');
  return protocols.length === 0 || protocols.some((each) => !STREAM_PROTOCOLS.includes(each));
}

export function runsOver(entity: Entity, protocol: 'http' | 'https' | 'grpc' | 'grpcs'): boolean {
  const protocols = entity.texts('protocols');
  return protocols.length === 0 || protocols.includes(protocol);
}

export const isForGrpcAlone = (route: Entity): boolean =>
  !runsOver(route, 'http') &&
  !runsOver(route, 'https') &&
  (runsOver(route, 'grpc') || runsOver(route, 'grpcs'));
