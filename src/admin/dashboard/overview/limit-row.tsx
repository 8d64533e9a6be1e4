import type { VNode } from 'preact';
import type { LimitStatus } from '../api-types.ts';
import { perSecond, total } from '../format.ts';
import { outcomeCounter } from '../history.ts';
import { useNode } from '../hooks/use-node.ts';
import { ShadowTag } from '../parts/labels.tsx';
import { isFairQueue } from '../status.ts';
import { BucketFill } from './bucket-fill.tsx';
import { SPARKLINE_SECONDS, Sparkline } from './sparkline.tsx';

export function describeLimit({ summary, algorithm, by, plans }: LimitStatus): string {
  const planList = plans.length > 0 ? [`plans: ${plans.join(', ')}`] : [];
  return [summary, algorithm, `by ${by.join(', ')}`, ...planList].join(' · ');
}

/** What it counted before `shadow` was last switched. */
function earlierCount({ shadow, enforced, wouldRefuse }: LimitStatus): string | false {
  if (shadow) return enforced > 0 && `${total(enforced)} while enforced`;
  return wouldRefuse > 0 && `${total(wouldRefuse)} in shadow`;
}

interface Props {
  readonly limit: LimitStatus;
  readonly isChosen: boolean;
  onChoose(): void;
}

export function LimitRow({ limit, isChosen, onChoose }: Props): VNode {
  const { history } = useNode();
  const allowed = outcomeCounter('allowed', limit);
  const refused = outcomeCounter('refused', limit);
  const refusedRate = history.recent(refused);
  return (
    <tr class={`${isChosen ? 'chosen' : ''} ${limit.shadow ? 'shadow' : ''}`} onClick={onChoose}>
      <th scope="row">
        <button type="button" class="link" aria-pressed={isChosen}>
          {limit.name}
        </button>
        {limit.shadow && <ShadowTag />}
        <small>{describeLimit(limit)}</small>
      </th>
      <td class="number" data-label="Allowed">
        {perSecond(history.recent(allowed))}
        <small>{total(limit.allowed)} in all</small>
      </td>
      <td
        class={`number refusals ${refusedRate ? 'active' : ''}`}
        data-label={limit.shadow ? 'Would refuse' : 'Refused'}
      >
        <span>{perSecond(refusedRate)}</span>
        <small>
          {limit.shadow ? `${total(limit.refused)} in shadow` : `${total(limit.refused)} in all`}
        </small>
        <small>{earlierCount(limit)}</small>
      </td>
      <td class="trend">
        <Sparkline
          times={history.times(SPARKLINE_SECONDS)}
          allowed={history.rates(allowed, SPARKLINE_SECONDS)}
          refused={history.rates(refused, SPARKLINE_SECONDS)}
        />
      </td>
      <td>
        {isFairQueue(limit) ? (
          <small>A fair queue has no buckets.</small>
        ) : (
          <BucketFill limit={limit} />
        )}
      </td>
    </tr>
  );
}
