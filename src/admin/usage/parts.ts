// Where each name of the usage history goes in a row of the report, as JSON and as CSV.

import { readUsageName } from '../../algorithms/usage-names.ts';
import { labelOf } from '../../customers/billing/units.ts';
import type { Rule } from '../../policy/rule.ts';

export const USAGE_PARTS = ['tokens', 'spend', 'overage', 'credits', 'cost'] as const;

export interface UsagePlace {
  readonly part: (typeof USAGE_PARTS)[number];
  /** A limit's name, or a model's. */
  readonly label: string;
  readonly isMoney: boolean;
}

export function placeInReport(stored: string, rules: readonly Rule[]): UsagePlace {
  const name = readUsageName(stored);
  if (name.kind === 'model') return { part: 'cost', label: name.of, isMoney: true };
  const isMoney = name.currency !== undefined;
  const ofLimit = isMoney ? 'spend' : 'tokens';
  const part = name.kind === 'limit' ? ofLimit : name.kind;
  return { part, label: labelOf(name, rules), isMoney };
}
