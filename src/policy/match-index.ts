// Finds the few rules or routes, of thousands, that a request may match. It goes by their hosts
// and the segments of their paths, and leaves every other condition to match.ts.

import type { Match } from './match.ts';
import { isWild, type Reading, withoutSuffix } from './paths.ts';
import type { Wanted } from './patterns.ts';
import type { PolicyRequest } from './request.ts';

// Trying this many in turn is as quick as the index.
const FEW = 4;
/** The step to take for a segment with a wildcard. No segment of a reading is empty. */
const ANY_SEGMENT = '';

/** The entries whose paths begin with the segments that lead here. */
class PathNode {
  /** Their positions in the policy. */
  readonly positions: number[] = [];
  readonly next = new Map<string, PathNode>();
}

/** The entries whose hosts end with the labels that lead here. */
class HostNode {
  readonly paths = new PathNode();
  readonly next = new Map<string, HostNode>();
}

/** Keeps an index for each list that it is given, for as long as that list lives. */
export class MatchIndex<Entry> {
  private readonly roots = new WeakMap<readonly Entry[], HostNode>();

  constructor(private readonly matchesOf: (entry: Entry) => readonly Match[]) {}

  /** In their order, the entries that may match. Those for other hosts and paths are left out. */
  candidates(entries: readonly Entry[], request: PolicyRequest): readonly Entry[] {
    if (entries.length <= FEW) return entries;
    const root = this.roots.get(entries) ?? this.build(entries);
    if (root.next.size === 0 && root.paths.next.size === 0) return entries;
    const reached = new Set([root.paths]);
    if (root.next.size > 0) for (const host of request.hosts) walkHost(root, host, reached);
    const starts = [...reached];
    for (const reading of request.readings) {
      for (const each of [reading, ...withoutSuffix(reading)])
        for (const start of starts) walkPath(start, each, 0, reached);
    }
    const positions = new Set<number>();
    for (const node of reached) for (const position of node.positions) positions.add(position);
    return [...positions].sort((a, b) => a - b).map((position) => entries[position] as Entry);
  }

  private build(entries: readonly Entry[]): HostNode {
    const root = new HostNode();
    entries.forEach((entry, position) => {
      for (const { host, path } of this.matchesOf(entry)) {
        for (const labels of host?.map(labelsOf) ?? [[]]) {
          const { paths } = descend(root, labels, HostNode);
          for (const { segments } of path ?? [{ segments: [] }]) {
            const steps = segments.map((segment) => (isWild(segment) ? ANY_SEGMENT : segment));
            descend(paths, steps, PathNode).positions.push(position);
          }
        }
      }
    });
    this.roots.set(entries, root);
    return root;
  }
}

/** From the right. A pattern has none, as it may match any host. */
const labelsOf = (host: Wanted): string[] =>
  typeof host === 'string' ? host.replace(/^\*\./, '').split('.').reverse() : [];

/** The node that these steps lead to, which is made if it is missing. */
function descend<Node extends { next: Map<string, Node> }>(
  root: Node,
  steps: readonly string[],
  Kind: new () => Node,
): Node {
  return steps.reduce((node, step) => {
    const next = node.next.get(step) ?? new Kind();
    node.next.set(step, next);
    return next;
  }, root);
}

function walkHost(root: HostNode, host: string, reached: Set<PathNode>): void {
  let node: HostNode | undefined = root;
  for (let end = host.length; node !== undefined && end > 0; ) {
    const dot = host.lastIndexOf('.', end - 1);
    node = node.next.get(host.slice(dot + 1, end));
    if (node) reached.add(node.paths);
    end = dot;
  }
}

function walkPath(node: PathNode, reading: Reading, depth: number, reached: Set<PathNode>): void {
  reached.add(node);
  const segment = reading[depth];
  if (segment === undefined) return;
  const [exact, any] = [node.next.get(segment), node.next.get(ANY_SEGMENT)];
  if (exact) walkPath(exact, reading, depth + 1, reached);
  if (any) walkPath(any, reading, depth + 1, reached);
}
