import { mapInTurns, type Turns } from '../../transport/time-slices.ts';
import {
  CallError,
  type Descriptor,
  type DescriptorEntry,
  type RateLimitRequest,
  type UnitRate,
} from './messages.ts';
import { isUnit, type Limits } from './rules/limits.ts';
import type { DescriptorRule, Level, RuleNode } from './rules/rule.ts';

// Beyond any limit, and small enough to add up exactly.
const MAX_COST = 2 ** 40;

// A descriptor with an override makes a limit, so very many of them are real work.
const FEW_DESCRIPTORS = 64;

/** A descriptor that has a rule, and what came of it. */
export interface Hit {
  readonly rule: DescriptorRule;
  readonly entries: readonly DescriptorEntry[];
  /** The nodes that the entries matched. None for an override. */
  readonly nodes: readonly RuleNode[];
  /** Empty until `setKeys` has run. */
  key: string;
  readonly cost: number;
  readonly isRefund: boolean;
  over: boolean;
  /** What the rule had left before this hit. */
  before: number;
  remaining: number;
  resetMs: number;
}

/** One for each descriptor, or undefined where no rule applies. */
export type Hits = (Hit | undefined)[];

export function hitsOf(
  request: RateLimitRequest,
  top: Level,
  limits: Limits,
  turns: Turns,
): Hits | Promise<Hits> {
  const { descriptors } = request;
  const find = (descriptor: Descriptor): Hit | undefined => hitOf(descriptor, request, top, limits);
  return descriptors.length > FEW_DESCRIPTORS
    ? mapInTurns(descriptors, find, turns).then(withoutReplaced)
    : withoutReplaced(descriptors.map(find));
}

function withoutReplaced(hits: Hits): Hits {
  if (!hits.some((hit) => hit?.rule.replaces.length)) return hits;
  const replaced = new Set(hits.flatMap((hit) => hit?.rule.replaces ?? []));
  return hits.map((hit) => (hit && replaced.has(hit.rule.name) ? undefined : hit));
}

function hitOf(
  descriptor: Descriptor,
  request: RateLimitRequest,
  top: Level,
  limits: Limits,
): Hit | undefined {
  const { entries, limit: override, hitsAddend } = descriptor;
  const nodes = override ? [] : nodesOf(entries, top);
  const rule = override ? overrideRule(request.domain, override, limits) : nodes.at(-1)?.rule;
  if (rule === undefined) return undefined;
  const cost = hitsAddend ? Math.min(MAX_COST, Number(hitsAddend.value)) : request.hitsAddend || 1;
  const isRefund = descriptor.isNegativeHits === true;
  return {
    rule,
    entries,
    nodes,
    key: '',
    cost,
    isRefund,
    over: false,
    before: 0,
    remaining: 0,
    resetMs: 0,
  };
}

/** Matches without backtracking: once a node fits, its siblings are not tried. */
function nodesOf(entries: readonly DescriptorEntry[], top: Level): RuleNode[] {
  const nodes: RuleNode[] = [];
  for (const { key, value } of entries) {
    const node = (nodes.at(-1)?.children ?? top).find(key, value);
    if (node === undefined) return [];
    nodes.push(node);
  }
  return nodes;
}

function overrideRule(domain: string, rate: UnitRate, limits: Limits): DescriptorRule {
  const limit = isUnit(rate.unit) ? limits.classic(domain, rate) : [];
  if (Array.isArray(limit))
    throw new CallError('rate limit override needs a unit, and a period of up to 10 years');
  const flags = { classic: true, shadow: false, quota: false, detailedMetric: false };
  return { ...flags, rate, limit, name: '', replaces: [], metadata: undefined };
}
