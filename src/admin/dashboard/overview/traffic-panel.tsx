import type { VNode } from 'preact';
import type { LimitStatus } from '../api-types.ts';
import { causeText } from '../causes.ts';
import { percent, perSecond, total } from '../format.ts';
import { type Counter, outcomeCounter, sum } from '../history.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { Figure } from '../parts/figure.tsx';
import { TimeChart } from './time-chart.tsx';

const LINES = [
  { label: 'allowed', colour: '--allowed' },
  { label: 'refused', colour: '--refused' },
];

interface Props {
  readonly limit: LimitStatus | undefined;
  onShowAll(): void;
}

/** Allowed and refused over time, for all requests or for the chosen limit. */
export function TrafficPanel({ limit, onShowAll }: Props): VNode {
  const { status, history } = useNode();
  const rejections = limit ? [] : Object.entries(status.rejections);
  const totals = limit ?? status.requests;
  const refusedTotal = totals.refused + sum(rejections.map(([, count]) => count));
  const allowed = outcomeCounter('allowed', limit);
  const refused = outcomeCounter('refused', limit);
  const decided: Counter = (sample) => (allowed(sample) ?? 0) + (refused(sample) ?? 0);
  const series = [history.rates(allowed), history.rates(refused)];
  const quiet = totals.allowed + refusedTotal === 0 ? 'No requests yet' : 'Waiting for requests';
  const causes = rejections.map(([code, count]) => `${causeText(code)}: ${total(count)}`);
  return (
    <Card
      id="traffic"
      title={limit ? `${limit.shadow ? 'Shadow limit' : 'Limit'} ${limit.name}` : 'All requests'}
      scope="node"
      tools={
        limit && (
          <button type="button" onClick={onShowAll}>
            Show all requests
          </button>
        )
      }
    >
      <dl class="figures">
        <Figure
          label="Allowed"
          line="allowed"
          value={perSecond(history.recent(allowed))}
          note={`${total(totals.allowed)} since start`}
        />
        <Figure
          label={limit?.shadow ? 'Would refuse' : 'Refused'}
          line="refused"
          value={perSecond(history.recent(refused))}
          note={`${total(refusedTotal)} since start`}
        />
        <Figure
          label={limit?.shadow ? 'Share it would refuse' : 'Share refused'}
          value={percent(history.recent(refused, decided))}
          note="last 10 s"
        />
      </dl>
      {causes.length > 0 && (
        <p id="rejections" class="footnote">
          Refused, but not by a limit. {causes.join(' · ')}
        </p>
      )}
      <TimeChart
        label="Requests allowed and refused per second"
        lines={LINES}
        times={history.times()}
        series={series}
        format={perSecond}
        note={sum(series.flat()) === 0 ? quiet : undefined}
      />
    </Card>
  );
}
