import type { VNode } from 'preact';
import { api } from '../api.ts';
import { duration } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { Tag } from '../parts/labels.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { FleetNode } from '../record-types.ts';

/** The policy that most of the nodes run. In a tie, it is this node's. */
function usualPolicy(nodes: readonly FleetNode[]): string | undefined {
  const votes = new Map<string, number>();
  for (const { policyHash, isThis } of nodes) {
    votes.set(policyHash, (votes.get(policyHash) ?? 0) + (isThis ? 1.001 : 1));
  }
  return [...votes].sort(([, a], [, b]) => b - a)[0]?.[0];
}

export function NodesPage(): VNode {
  const { status, everyMs } = useNode();
  const { value, error } = useAnswer(api.nodes, 'nodes', { everyMs: everyMs && 2 * everyMs });
  const usual = usualPolicy(value?.nodes ?? []);
  const columns: Column<FleetNode>[] = [
    {
      title: 'Node',
      cell: ({ name, id, isThis }) => (
        <>
          <strong>{name}</strong>
          {isThis && <Tag>this node</Tag>}
          <small>process {id}</small>
        </>
      ),
    },
    { title: 'Version', cell: ({ version }) => version },
    { title: 'Up for', cell: ({ startedAt }) => duration(status.now - Date.parse(startedAt)) },
    {
      title: 'Policy',
      cell: ({ policyHash }) => (
        <>
          <code>{policyHash.slice(0, 12)}</code>
          {policyHash !== usual && <Tag tone="warn">different policy</Tag>}
        </>
      ),
    },
    {
      title: 'Reload',
      cell: ({ reloadError }) =>
        reloadError === null ? (
          <span class="muted">No errors</span>
        ) : (
          <>
            <strong class="problem">The last reload failed</strong>
            <pre>{reloadError}</pre>
          </>
        ),
    },
  ];
  return (
    <Card id="nodes" title="Nodes" scope={value?.scope}>
      <p class="footnote">
        Each serving process. A policy is marked if it is not the one that most of them run.
      </p>
      <Table
        columns={columns}
        rows={value?.nodes}
        error={error}
        none="No node has reported."
        idOf={({ id }) => id}
      />
    </Card>
  );
}
