import type { Limit } from '../../../core/limit.ts';
import type { JsonObject, UnitRate } from '../messages.ts';

export interface DescriptorRule {
  readonly rate: UnitRate;
  /** Undefined when it is unlimited. */
  readonly limit: Limit | undefined;
  /** Whether it behaves as envoyproxy/ratelimit's do: a fixed window, on its own, that counts every hit. */
  readonly classic: boolean;
  readonly name: string;
  readonly replaces: readonly string[];
  readonly shadow: boolean;
  readonly quota: boolean;
  readonly detailedMetric: boolean;
  readonly metadata: JsonObject | undefined;
}

export interface RuleNode {
  readonly key: string;
  /** Empty for a node that matches any value. */
  readonly value: string;
  readonly rule: DescriptorRule | undefined;
  readonly children: Level;
  readonly shareThreshold: boolean;
  readonly valueToMetric: boolean;
}

/** The nodes that one entry of a descriptor is matched against. */
export class Level {
  readonly nodes: RuleNode[] = [];
  private readonly byKey = new Map<string, Map<string, RuleNode>>();
  private readonly wildcards: { node: RuleNode; key: string[]; value: string[] }[] = [];

  /** False if it already has a node with this key and value. */
  add(node: RuleNode): boolean {
    const { key, value } = node;
    const byValue = this.byKey.get(key) ?? new Map<string, RuleNode>();
    if (byValue.has(value)) return false;
    this.byKey.set(key, byValue.set(value, node));
    this.nodes.push(node);
    if (isWildcard(node))
      this.wildcards.push({ node, key: key.split('*'), value: (value || '*').split('*') });
    return true;
  }

  /** The exact node, or else the first wildcard that fits, or else the one for any value. */
  find(key: string, value: string): RuleNode | undefined {
    const byValue = this.byKey.get(key);
    return (
      (value === '' ? undefined : byValue?.get(value)) ??
      this.wildcards.find((wildcard) => fits(wildcard.key, key) && fits(wildcard.value, value))
        ?.node ??
      byValue?.get('')
    );
  }
}

/** The top level of each domain. */
export type Rules = ReadonlyMap<string, Level>;

/** Hears of each set of rules that a source has read. */
export interface RuleListener {
  loaded(rules: Rules): void;
  /** The rules in force stay. A SetupError lists what is wrong. */
  rejected(error: unknown): void;
  /** Said once, when a control plane is lost, and with nothing when it is back. */
  connection(fault: Error | undefined): void;
}

/** Where rules come from. */
export interface RuleSource {
  /** Resolves once it has rules, or at once if `mayBeEmpty`. It then follows them until `close`. */
  follow(listener: RuleListener, mayBeEmpty: boolean): Promise<void>;
  close(): void;
}

export const isWildcard = ({ key, value }: Pick<RuleNode, 'key' | 'value'>): boolean =>
  key.includes('*') || value.includes('*');

export const labelOf = (key: string, value: string): string =>
  value === '' ? key : `${key}_${value}`;

/** Whether text fits a pattern that has been split at its stars. A regular expression could backtrack. */
function fits(pieces: string[], text: string): boolean {
  const [first, last] = [pieces[0] as string, pieces.at(-1) as string];
  if (pieces.length === 1) return text === first;
  let position = text.startsWith(first) ? first.length : -1;
  for (let i = 1; i < pieces.length - 1 && position !== -1; i++) {
    const found = text.indexOf(pieces[i] as string, position);
    position = found === -1 ? -1 : found + (pieces[i] as string).length;
  }
  return position !== -1 && position + last.length <= text.length && text.endsWith(last);
}
