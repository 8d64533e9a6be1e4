import type { Node } from 'yaml';
import { fixedWindow } from '../../../algorithms/fixed-window.ts';
import { tokenBucket } from '../../../algorithms/token-bucket.ts';
import { unknownKeyMessage } from '../../../config/problems.ts';
import { YamlFile } from '../../../config/yaml-document.ts';
import { type Fields, YamlFields } from '../../../config/yaml-fields.ts';
import type { Limit } from '../../../core/limit.ts';
import { type JsonObject, MAX_UINT32, UNITS, type UnitRate } from '../messages.ts';
import { isUnit, type Limits } from './limits.ts';
import { type DescriptorRule, isWildcard, Level, labelOf } from './rule.ts';

// Each level of descriptors is a list and a map.
const MAX_NESTING = 132;

/** envoyproxy/ratelimit takes these keys anywhere, and ignores one that is out of place. */
const CLASSIC_KEYS =
  `domain descriptors key value rate_limit unit requests_per_unit unlimited name replaces
  shadow_mode quota_mode metadata share_threshold detailed_metric value_to_metric`.split(/\s+/);
const LIMIT_KEYS = [
  ...CLASSIC_KEYS,
  'algorithm',
  'burst',
  'sync',
  'unit_multiplier',
  'count_refused',
];

export interface RuleFileContext {
  readonly domains: Map<string, Level>;
  readonly limits: Limits;
  readonly mergeDomains: boolean;
  /** Whether every rule is in the quota group. */
  readonly quotaMode: boolean;
}

/** Adds one file's rules to the domains, and gives what is wrong with it. */
export async function readRuleFile(
  file: string,
  text: string,
  context: RuleFileContext,
): Promise<string[]> {
  const yaml = new YamlFields(await YamlFile.parse(file, text, '1.1', MAX_NESTING));
  if (yaml.problems.size === 0) new RuleFile(yaml, context).read();
  return [...yaml.problems];
}

class RuleFile {
  private domain = '';

  constructor(
    private readonly yaml: YamlFields,
    private readonly context: RuleFileContext,
  ) {}

  read(): void {
    const { yaml } = this;
    const { domains, mergeDomains } = this.context;
    const fields: Fields = yaml.root
      ? this.fieldsOf(yaml.root, 'a rule file', CLASSIC_KEYS, 0)
      : new Map();
    this.domain = yaml.text(fields.get('domain'), 'domain');
    const known = domains.get(this.domain);
    if (this.domain === '') yaml.report(yaml.root, 'domain is required');
    else if (known && !mergeDomains) {
      yaml.report(
        fields.get('domain'),
        `another file has the domain ${this.domain}: rename one, or set MERGE_DOMAIN_CONFIG=true`,
      );
    }
    const level = (mergeDomains && known) || new Level();
    domains.set(this.domain, level);
    this.readLevel(fields.get('descriptors'), level, 1);
  }

  private fieldsOf(node: Node | undefined, what: string, keys: string[], depth: number): Fields {
    const fields = this.yaml.fields(node, what, depth);
    for (const name of fields.keys()) {
      if (!keys.includes(name))
        this.yaml.report(this.yaml.keyOf(node, name), `${name}: ${unknownKeyMessage(name, keys)}`);
    }
    return fields;
  }

  private readLevel(list: Node | undefined, level: Level, depth: number): Level {
    const { yaml } = this;
    for (const item of yaml.items(list, 'descriptors')) {
      const faults = yaml.problems.size;
      const fields = this.fieldsOf(item, 'each descriptor', CLASSIC_KEYS, depth);
      const node = {
        key: yaml.text(fields.get('key'), 'key'),
        value: yaml.text(fields.get('value'), 'value'),
        shareThreshold: yaml.flag(fields.get('share_threshold'), 'share_threshold'),
        valueToMetric: yaml.flag(fields.get('value_to_metric'), 'value_to_metric'),
      };
      const sound = yaml.problems.size === faults;
      const rule = this.readRule(fields);
      const children = this.readLevel(fields.get('descriptors'), new Level(), depth + 1);
      if (!sound) continue;
      if (node.key === '') yaml.report(item, 'key is required');
      else if (!level.add({ ...node, rule, children }))
        yaml.report(item, `${labelOf(node.key, node.value)} is given twice`);
      if (node.shareThreshold && !isWildcard(node))
        yaml.report(item, 'share_threshold needs a value with a *');
    }
    return level;
  }

  private readRule(node: Fields): DescriptorRule | undefined {
    const { yaml } = this;
    const flags = {
      shadow: yaml.flag(node.get('shadow_mode'), 'shadow_mode'),
      quota: yaml.flag(node.get('quota_mode'), 'quota_mode'),
      detailedMetric: yaml.flag(node.get('detailed_metric'), 'detailed_metric'),
      metadata: yaml.json(node.get('metadata'), 'metadata') as JsonObject | undefined,
    };
    const place = node.get('rate_limit');
    if (place === undefined) return undefined;
    const fields = this.fieldsOf(place, 'rate_limit', LIMIT_KEYS, 0);
    const name = yaml.text(fields.get('name'), 'name');
    const replaces = yaml.items(fields.get('replaces'), 'replaces').map((item) => {
      const other = yaml.text(
        this.fieldsOf(item, 'each entry of replaces', CLASSIC_KEYS, 0).get('name'),
        'name',
      );
      if (other === '' || other === name)
        yaml.report(item, 'replaces needs the name of another rule');
      return other;
    });

    const unlimited = yaml.flag(fields.get('unlimited'), 'unlimited');
    const rate = this.readRate(fields);
    if (unlimited === isUnit(rate.unit)) {
      const units = UNITS.slice(1).join(', ').toLowerCase();
      yaml.report(
        fields.get('unit') ?? place,
        unlimited ? 'an unlimited rule cannot have a unit' : `unit must be one of ${units}`,
      );
    }
    const classic = ['algorithm', 'burst', 'sync'].every((key) => fields.get(key) === undefined);
    const advisory = flags.shadow || flags.quota || this.context.quotaMode;
    const limit =
      !unlimited && isUnit(rate.unit)
        ? this.limitOf(place, fields, rate, { classic, advisory })
        : undefined;
    return { ...flags, name, replaces, rate, classic, limit };
  }

  private readRate(fields: Fields): UnitRate {
    const { yaml } = this;
    const unit = yaml.text(fields.get('unit'), 'unit').toUpperCase();
    const multiplier =
      yaml.count(fields.get('unit_multiplier'), 'unit_multiplier', 1, MAX_UINT32) ?? 1;
    return {
      requestsPerUnit:
        yaml.count(fields.get('requests_per_unit'), 'requests_per_unit', 0, MAX_UINT32) ?? 0,
      unit: Math.max(0, (UNITS as readonly string[]).indexOf(unit)),
      unitMultiplier: multiplier > 1 ? { value: multiplier } : undefined,
    };
  }

  /** `advisory` is for a rule that does not refuse a request by itself. */
  private limitOf(
    place: Node,
    fields: Fields,
    rate: UnitRate,
    kind: { classic: boolean; advisory: boolean },
  ): Limit | undefined {
    const { yaml, domain } = this;
    const burst = yaml.count(fields.get('burst'), 'burst', 1, MAX_UINT32);
    const algorithm =
      yaml.text(fields.get('algorithm'), 'algorithm') || (burst ? tokenBucket : fixedWindow).name;
    const sync = yaml.text(fields.get('sync'), 'sync') || undefined;
    const countsRefused = yaml.flag(fields.get('count_refused'), 'count_refused');
    const { limits } = this.context;
    const limit = kind.classic
      ? limits.classic(domain, rate)
      : limits.withAlgorithm(
          domain,
          rate,
          { algorithm, burst, sync, shadow: kind.advisory },
          countsRefused,
        );
    if (Array.isArray(limit)) {
      for (const { key, message } of limit)
        yaml.report(fields.get(key) ?? place, `${key}: ${message}`);
      return undefined;
    }
    if (limit.countsRefused && limit.sync !== 'exact')
      yaml.report(place, 'count_refused needs sync: exact');
    if (kind.classic && fields.get('count_refused') && !countsRefused)
      yaml.report(place, 'count_refused: false needs an algorithm');
    return limit;
  }
}
