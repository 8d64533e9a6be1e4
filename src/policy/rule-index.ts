import { type PathPattern, type Reading, withoutSuffix } from './paths.ts';
import type { PolicyRequest } from './request.ts';
import type { Rule } from './rule.ts';

// Trying this many in turn is as quick as the index.
const FEW_RULES = 4;

/** The rules whose paths begin with the segments that lead here, by their places in the policy. */
class Branch {
  readonly places: number[] = [];
  readonly next = new Map<string, Branch>();
}

const roots = new WeakMap<readonly Rule[], Branch>();

/** In their order, the rules that may match. Those for other paths are left out unread. */
export function candidatesAmong(rules: readonly Rule[], request: PolicyRequest): readonly Rule[] {
  if (rules.length <= FEW_RULES) return rules;
  const root = roots.get(rules) ?? indexOf(rules);
  if (root.next.size === 0) return rules;
  const places = new Set(root.places);
  for (const reading of request.readings) {
    collect(root, reading, places);
    for (const bare of withoutSuffix(reading)) collect(root, bare, places);
  }
  return [...places].sort((a, b) => a - b).map((place) => rules[place] as Rule);
}

function collect(root: Branch, reading: Reading, places: Set<number>): void {
  let branch: Branch | undefined = root;
  for (const segment of reading) {
    branch = branch.next.get(segment);
    if (branch === undefined) return;
    for (const place of branch.places) places.add(place);
  }
}

function indexOf(rules: readonly Rule[]): Branch {
  const root = new Branch();
  rules.forEach(({ match }, place) => {
    for (const { path } of match) {
      if (path === undefined) root.places.push(place);
      else for (const pattern of path) branchFor(pattern, root).places.push(place);
    }
  });
  roots.set(rules, root);
  return root;
}

function branchFor({ segments, plainSegments }: PathPattern, root: Branch): Branch {
  return segments.slice(0, plainSegments).reduce((branch, segment) => {
    const next = branch.next.get(segment) ?? new Branch();
    branch.next.set(segment, next);
    return next;
  }, root);
}
