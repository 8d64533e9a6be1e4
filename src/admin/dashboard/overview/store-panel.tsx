import type { VNode } from 'preact';
import { brief, exact, milliseconds, perSecond, total } from '../format.ts';
import type { Counter } from '../history.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { Figure } from '../parts/figure.tsx';
import { TimeChart } from './time-chart.tsx';

const LINES = [{ label: 'mean', colour: '--latency' }];

const calls: Counter = ({ status }) => status.store.calls;
const callMs: Counter = ({ status }) => status.store.callSeconds * 1000;
const errors: Counter = ({ status }) => status.store.errors;

export function StorePanel(): VNode {
  const {
    status: { store },
    history,
  } = useNode();
  if (store.kind === 'memory') {
    return (
      <Card id="store" title="Memory store" scope="node">
        <p class="muted">
          This node keeps usage by itself, and shares nothing with other nodes. Set{' '}
          <code>store</code> to a Redis URL to share the limits across a fleet.
        </p>
      </Card>
    );
  }
  const errorRate = history.recent(errors);
  const answering = errorRate ? ['Some errors', 'warn'] : ['Healthy', 'good'];
  const [health, tone] = store.degraded ? ['Degraded', 'bad'] : answering;
  return (
    <Card
      id="store"
      title="Redis"
      scope="node"
      tools={
        <p class="state" data-tone={tone}>
          {health}
        </p>
      }
    >
      <dl class="figures">
        <Figure
          label="Mean call"
          line="latency"
          value={milliseconds(history.recent(callMs, calls))}
          note={`${brief(history.recent(calls) ?? 0)} calls/s`}
        />
        <Figure
          label="Errors"
          value={perSecond(errorRate)}
          note={`${total(store.errors)} since start`}
        />
        <Figure
          label="Nodes"
          value={exact(store.nodes)}
          note={store.degraded ? 'when last seen' : 'in the fleet'}
        />
      </dl>
      <TimeChart
        label="Mean time of a Redis call, in milliseconds"
        lines={LINES}
        times={history.times()}
        series={[history.ratios(callMs, calls)]}
        format={milliseconds}
      />
    </Card>
  );
}
