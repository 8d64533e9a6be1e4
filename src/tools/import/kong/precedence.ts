import type { Consumer, Named, Plugin, Route } from './declared.ts';

/** From the most specific. `who` is a consumer, or else one of its groups. */
const ORDER = [
  'who route service',
  'who route',
  'who service',
  'route service',
  'who',
  'route',
  'service',
  '',
];

function rankOf({ consumer, group, route, service }: Plugin): number {
  const parts = [(consumer ?? group) && 'who', route && 'route', service && 'service'];
  return ORDER.indexOf(parts.filter(Boolean).join(' '));
}

/** The instances of one plugin. Kong runs only the most specific on a request. */
export class Instances {
  private readonly byOwner = new Map<Named | undefined, { plugin: Plugin; rank: number }[]>();

  constructor(readonly all: readonly Plugin[]) {
    for (const plugin of all) {
      const { consumer, group, route, service, entity } = plugin;
      const owner = consumer ?? group ?? route ?? service;
      const owned = this.byOwner.get(owner) ?? [];
      const twin = owned.find(
        (each) => each.plugin.route === route && each.plugin.service === service,
      );
      if (twin)
        entity.refuse('name', `${plugin.name} is already set here, at ${twin.plugin.entity.place}`);
      owned.push({ plugin, rank: rankOf(plugin) });
      this.byOwner.set(owner, owned);
    }
  }

  /** The consumers that have an instance of their own, or belong to a group that has one. */
  withOwnInstanceAmong(consumers: readonly Consumer[]): Consumer[] {
    const attached = new Set(this.all.flatMap(({ consumer, group }) => consumer ?? group ?? []));
    return consumers.filter((each) => [each, ...each.groups].some((who) => attached.has(who)));
  }

  for(route: Route, consumer?: Consumer): Plugin | undefined {
    const callers = consumer ? [consumer, ...consumer.groups.toSorted(byName)] : [];
    let best: { plugin: Plugin; rank: number } | undefined;
    for (const owner of [...callers, route, route.service, undefined]) {
      for (const each of this.byOwner.get(owner) ?? []) {
        if (reaches(each.plugin, route) && each.rank < (best?.rank ?? Infinity)) best = each;
      }
    }
    return best?.plugin;
  }
}

export const reaches = (plugin: Plugin, route: Route): boolean =>
  (plugin.route ?? route) === route && (plugin.service ?? route.service) === route.service;

const byName = (a: Named, b: Named): number => a.name.localeCompare(b.name, 'en');
