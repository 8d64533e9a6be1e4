import { type DraftLimit, Names, type Refusal, slug } from '../draft.ts';
import { abridged, type Findings } from '../findings.ts';
import {
  always,
  type Choices,
  chain,
  mapOutcomes,
  outcomesOf,
  simplified,
} from '../selection/choices.ts';
import { INEXACT, type Scope, scopeOf } from '../selection/scope.ts';
import { oneOrAll } from '../selection/written-match.ts';
import { type Block, inherited, refuse, setting } from './directive.ts';
import type { Flow } from './flow.ts';
import { type Key, Keys } from './keys.ts';
import type { Location } from './locations.ts';
import { refusalAt } from './refusals.ts';
import type { Server } from './servers.ts';
import type { Variables } from './variables.ts';
import { FAMILIES, type Family, type Use, useOf, type Zone, zonesOf } from './zones.ts';

/** One way in which a zone is applied, and the locations that apply it so. */
interface Variant extends Use {
  readonly place: string;
  readonly label: string;
  readonly isDryRun: boolean;
  readonly refusal: Refusal;
  /** Each with the requests of it that get this far. */
  readonly flows: Map<Flow, Choices<boolean>>;
}

/** A limit for each zone and kind of key, as those are what have counters in nginx. */
export function limitsOf(
  http: Block,
  servers: Choices<Server>,
  variables: Variables,
  findings: Findings,
): DraftLimit[] {
  const writer = new LimitWriter(servers, findings);
  const keys = new Keys(variables, findings);
  return FAMILIES.flatMap((family) => {
    const zones = zonesOf(http, family);
    const keysOf = (name: string): Choices<Key | undefined> => {
      const zone = zones.find((each) => each.name === name);
      return zone ? keys.of(zone.key, zone.place) : always(undefined);
    };
    const variants = variantsByZone(family, servers, keysOf, findings);
    for (const [name, [first]] of variants) {
      if (!first || zones.some((zone) => zone.name === name)) continue;
      findings.lose(
        first.place,
        `no ${family}_zone defines ${name}: import the output of nginx -T`,
      );
    }
    return zones.flatMap((zone) => {
      const used = variants.get(zone.name);
      if (used) return writer.zone(zone, used, keysOf(zone.name));

      findings.note(zone.place, `the zone ${zone.name} applies to no request, so it has no limit`);
      return [];
    });
  });
}

function variantsByZone(
  family: Family,
  servers: Choices<Server>,
  keysOf: (zone: string) => Choices<Key | undefined>,
  findings: Findings,
): Map<string, Variant[]> {
  const variants = new Map<string, Variant>();
  for (const { root, flows } of outcomesOf(servers)) {
    for (const flow of outcomesOf(flows)) {
      // A request is limited once, by the first location on its way that has a key for it.
      let isUnlimited = always(true);
      const seen = new Set<string>();
      for (const stage of flow.stages) {
        if (!isUnlimited.some(({ outcome }) => outcome)) break;
        const reaching = isUnlimited;
        for (const applied of appliedAt(stage, root, family, findings)) {
          if (seen.has(applied.zone)) continue;
          seen.add(applied.zone);
          const id = JSON.stringify({ ...applied, place: undefined, label: undefined });
          const variant = variants.get(id) ?? { ...applied, flows: new Map() };
          variants.set(id, variant);
          variant.flows.set(flow, reaching);
          if (stage === flow.stages.at(-1)) continue;
          isUnlimited = simplified(
            chain(isUnlimited, (still) =>
              mapOutcomes(keysOf(applied.zone), (key) => still && !key),
            ),
          );
        }
      }
    }
  }
  const byZone = new Map<string, Variant[]>();
  for (const variant of variants.values())
    byZone.set(variant.zone, [...(byZone.get(variant.zone) ?? []), variant]);
  return byZone;
}

function appliedAt(
  stage: Location,
  server: Location,
  family: Family,
  findings: Findings,
): Omit<Variant, 'flows'>[] {
  const isDryRun = setting(stage.context, `${family}_dry_run`)?.toLowerCase() === 'on';
  const zones = new Set<string>();
  return inherited(stage.context, family).map((directive) => {
    const use = useOf(directive);
    if (zones.has(use.zone)) refuse(directive, `this block has the zone ${use.zone} twice`);
    zones.add(use.zone);
    const refusal = isDryRun ? {} : refusalAt(stage, server, family, findings);
    return { ...use, place: directive.place, label: slug(stage.path) || 'root', isDryRun, refusal };
  });
}

class LimitWriter {
  private readonly names = new Names();

  constructor(
    private readonly servers: Choices<Server>,
    private readonly findings: Findings,
  ) {}

  zone(zone: Zone, variants: readonly Variant[], keys: Choices<Key | undefined>): DraftLimit[] {
    const kinds = [...new Set(keys.flatMap(({ outcome }) => outcome ?? []))];
    const limits = kinds.flatMap((key) => {
      const hasKey = simplified(mapOutcomes(keys, (each) => each === key));
      const name = kinds.length > 1 ? `${zone.name}-${slug(key.label)}` : zone.name;
      return this.counter(zone, name, key, variants, hasKey);
    });
    if (limits.length === 0)
      this.findings.note(zone.place, `the key of ${zone.name} is always empty, so it has no limit`);
    return limits;
  }

  /**
   * Locations may share a counter and differ in how full they let it get, which a limit cannot.
   * The nearest is one limit for them all at the most generous numbers, and one more for each of the rest.
   */
  private counter(
    zone: Zone,
    name: string,
    key: Key,
    all: readonly Variant[],
    hasKey: Choices<boolean>,
  ): DraftLimit[] {
    const scope = (variants: readonly Variant[]): Scope | undefined =>
      this.scope(zone, variants, hasKey);
    const variants = all.length > 1 ? all.filter((variant) => scope([variant])) : all;
    const [first] = variants;
    if (!first) return [];
    const write = (suffix: string, variant: Variant, applied: readonly Variant[]): DraftLimit[] =>
      this.limit(zone, name + suffix, key, variant, scope(applied));
    if (variants.length === 1) return write('', first, variants);

    const enforced = variants.filter(({ isDryRun }) => !isDryRun);
    const [widest = first] = enforced.toSorted(
      (a, b) => b.capacity - a.capacity || a.queue - b.queue,
    );
    const queue = Math.min(...enforced.map((each) => each.queue), widest.queue);
    const shared = { ...widest, queue };
    const rest = variants.filter((each) => each !== widest || each.queue !== queue);
    const places = abridged([...new Set(variants.map(({ place }) => place))]);
    this.findings.lose(
      zone.place,
      `the zone ${zone.name} has one counter under different numbers, statuses or dry runs (${places}). The most generous is shared, and each of the others counts only its own requests`,
    );
    return [
      ...rest.flatMap((each) => write(`-${each.label}`, each, [each])),
      ...write('', shared, enforced.length > 0 ? enforced : [shared]),
    ];
  }

  private scope(
    zone: Zone,
    variants: readonly Variant[],
    hasKey: Choices<boolean>,
  ): Scope | undefined {
    const applies = (flow: Flow): Choices<boolean> =>
      variants.find(({ flows }) => flows.has(flow))?.flows.get(flow) ?? always(false);
    const places = chain(this.servers, ({ flows }) => simplified(chain(flows, applies)));
    const choices = chain(simplified(places), (isHere) => (isHere ? hasKey : always(false)));
    return scopeOf(choices, zone.family === 'limit_req');
  }

  private limit(
    zone: Zone,
    name: string,
    { by }: Key,
    variant: Variant,
    scope: Scope | undefined,
  ): DraftLimit[] {
    if (!scope) return [];
    if (!scope.isExact) this.findings.lose(variant.place, INEXACT);
    if (scope.keys.costs && variant.queue > 0) {
      this.findings.lose(
        variant.place,
        `the requests that cost 0 under ${name} still wait for its queue`,
      );
    }
    const settings = {
      ...numbersOf(zone, variant),
      by: by.join() === 'ip' ? undefined : oneOrAll(by),
      shadow: variant.isDryRun || undefined,
      ...scope.keys,
    };
    const origin = `${zone.family} at ${variant.place}`;
    return [{ name: this.names.take(name), origin, settings, refusal: variant.refusal }];
  }
}

function numbersOf({ rate }: Zone, { capacity, queue }: Use): Record<string, unknown> {
  if (rate === undefined) return { algorithm: 'concurrency', max: capacity };
  return { rate, burst: capacity - queue, queue: queue || undefined };
}
