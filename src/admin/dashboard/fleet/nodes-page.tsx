import type { VNode } from 'preact';
import { api } from '../api.ts';
import { dayAndTime } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { Card } from '../parts/card.tsx';
import { Tag } from '../parts/labels.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { FleetNode } from '../record-types.ts';

type Row = FleetNode & { readonly isLost?: true };

/** The policy that came to the fleet last, if it runs several. Nothing here depends on which node is asked. */
function newestPolicy(nodes: readonly FleetNode[]): string | undefined {
  const loads = nodes
    .map(({ policyHash, startedAt, policyLoadedAt = startedAt }) => [policyLoadedAt, policyHash])
    .sort();
  const inOrderOfArrival = [...new Set(loads.map(([, policyHash]) => policyHash))];
  return inOrderOfArrival.length > 1 ? inOrderOfArrival.at(-1) : undefined;
}

function nodeCell({ name, id, pid, isThis, isLost }: Row): VNode {
  return (
    <>
      <strong>{name}</strong>
      {isThis && !isLost && <Tag>this node</Tag>}
      <small>{pid === undefined ? `process ${id}` : `pid ${pid}`}</small>
    </>
  );
}

const addressesCell = ({ addresses = {} }: Row): VNode[] =>
  Object.entries(addresses).map(([listener, url]) =>
    listener === 'url' ? (
      <p key={listener}>{url}</p>
    ) : (
      <small key={listener}>
        {listener} {url}
      </small>
    ),
  );

function stateCell({ isLost, reportedAt = '', reloadError, needsRestart = [] }: Row): VNode {
  if (isLost) return <strong class="problem">Not heard from since {dayAndTime(reportedAt)}</strong>;
  if (reloadError === null && needsRestart.length === 0)
    return <span class="muted">No errors</span>;
  return (
    <>
      {needsRestart.length > 0 && (
        <p class="problem">
          <strong>Needs a restart</strong> to change {needsRestart.join(', ')}
        </p>
      )}
      {reloadError !== null && (
        <>
          <strong class="problem">The last reload failed</strong>
          <pre>{reloadError}</pre>
        </>
      )}
    </>
  );
}

export function NodesPage(): VNode {
  const { value, error } = useAnswer(api.nodes, 'nodes');
  const newest = newestPolicy(value?.nodes ?? []);
  const policyCell = ({ policyHash, policyLoadedAt, isLost }: Row): VNode => (
    <>
      <code>{policyHash.slice(0, 12)}</code>
      {newest &&
        !isLost &&
        (policyHash === newest ? <Tag tone="good">newest</Tag> : <Tag tone="warn">older</Tag>)}
      {policyLoadedAt && <small>loaded {dayAndTime(policyLoadedAt)}</small>}
    </>
  );
  const columns: Column<Row>[] = [
    { title: 'Node', cell: nodeCell },
    { title: 'Listens at', cell: addressesCell },
    { title: 'Version', cell: ({ version }) => version },
    { title: 'Started', cell: ({ startedAt }) => dayAndTime(startedAt) },
    { title: 'Policy', cell: policyCell },
    { title: 'State', cell: stateCell },
  ];
  const lost = value?.lost.map((node): Row => ({ ...node, isLost: true })) ?? [];
  return (
    <Card id="nodes" title="Nodes" scope={value?.scope}>
      <p class="footnote">
        Each serving process. One that stops reporting without shutting down stays here for 15
        minutes.
      </p>
      <Table
        columns={columns}
        rows={value && [...lost, ...value.nodes]}
        error={error}
        none="No node has reported."
        idOf={({ id }) => id}
      />
    </Card>
  );
}
