import type { VNode } from 'preact';
import type { LimitStatus } from '../api-types.ts';
import { counted, percent } from '../format.ts';
import { sum } from '../history.ts';
import { useNode } from '../hooks/use-node.ts';
import { Meter } from '../parts/meter.tsx';
import { scopeName, scopeOf } from '../status.ts';

const WINDOW_SECONDS = 60;
const BANDS = ['nothing', ...Array.from({ length: 10 }, (_, i) => `${i * 10}–${i * 10 + 10}%`)];

/** The level of a global limit's one bucket, or a histogram of what requests left in theirs. */
export function BucketFill({ limit: { name, fill, globalFill } }: { limit: LimitStatus }): VNode {
  const { status, history } = useNode();
  if (globalFill !== null) {
    return (
      <div class="fill">
        <Meter share={globalFill} />
        <span>
          {percent(globalFill)} left
          <small>now, {scopeName(scopeOf(status.store)).toLowerCase()}</small>
        </span>
      </div>
    );
  }
  const recent = BANDS.map((_, band) =>
    history.rise(({ limits }) => limits.get(name)?.fill[band], WINDOW_SECONDS),
  );
  const [counts, period] = sum(recent) === 0 ? [fill, 'since start'] : [recent, 'last minute'];
  const [requests, most] = [sum(counts), Math.max(...counts)];
  return (
    <div class="fill">
      <span class="histogram">
        {counts.map((count, band) => (
          <span
            key={BANDS[band]}
            class={count === 0 ? 'none' : ''}
            style={{ height: count > 0 ? `max(3px, ${(count / most) * 100}%)` : '' }}
            title={`${counted(count, 'request')} with ${BANDS[band]} left`}
          />
        ))}
      </span>
      <span>
        {requests > 0 && `empty for ${percent((counts[0] ?? 0) / requests)}`}
        <small>{requests > 0 ? period : 'nothing counted yet'}</small>
      </span>
    </div>
  );
}
