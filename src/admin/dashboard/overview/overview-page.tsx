import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { KeyQuery } from '../api-types.ts';
import { useNode } from '../hooks/use-node.ts';
import type { Route } from '../hooks/use-route.ts';
import { LookupPanel } from '../lookup/lookup-panel.tsx';
import { LimitsPanel } from './limits-panel.tsx';
import { QueuePanel } from './queue-panel.tsx';
import { Rankings } from './rankings.tsx';
import { StorePanel } from './store-panel.tsx';
import { TrafficPanel } from './traffic-panel.tsx';

export function OverviewPage({ route: { query } }: { route: Route }): VNode {
  const { status } = useNode();
  const [chosenName, choose] = useState<string | undefined>(undefined);
  const [sought, seek] = useState<KeyQuery | undefined>(query.key ? { key: query.key } : undefined);
  const chosen = status.limits.find(({ name }) => name === chosenName);
  return (
    <div id="panels" class={status.store.kind}>
      <TrafficPanel limit={chosen} onShowAll={() => choose(undefined)} />
      <StorePanel />
      <QueuePanel />
      <LimitsPanel
        chosen={chosen}
        onChoose={(name) => choose(name === chosenName ? undefined : name)}
      />
      <Rankings limit={chosen?.name} onChoose={seek} />
      <LookupPanel sought={sought} />
    </div>
  );
}
