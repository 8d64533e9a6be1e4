import type { VNode } from 'preact';
import type { KeyQuery, LimitStatus, TopEntry } from '../api-types.ts';
import { causeText } from '../causes.ts';
import { total } from '../format.ts';
import { useNode } from '../hooks/use-node.ts';
import { useSteadyList } from '../hooks/use-steady-list.ts';
import { isFairQueue } from '../limit-kinds.ts';
import { ShadowTag } from '../parts/labels.tsx';
import { KeyName } from '../parts/names.tsx';

const idOf = ({ cause, limit, key, otherLimits }: TopEntry): string =>
  JSON.stringify([key, cause, otherLimits === undefined && limit]);

function reasonOf({ cause, limit, otherLimits }: TopEntry): string {
  if (cause !== undefined) return limit ? `${limit}, shared by all` : causeText(cause);
  return otherLimits ? `${limit} +${otherLimits} more` : limit;
}

function queryOf(
  { cause, limit, key, otherLimits }: TopEntry,
  limits: readonly LimitStatus[],
): KeyQuery {
  const hasBalance = !limits.some((each) => each.name === limit && isFairQueue(each));
  return { key, limit: cause === undefined && !otherLimits && hasBalance ? limit : undefined };
}

interface Props {
  readonly kind: 'refused' | 'would-refuse' | 'heaviest';
  readonly entries: readonly TopEntry[];
  onChoose(query: KeyQuery): void;
}

/** A list of clients, each of which can be chosen. */
export function Ranking({ kind, entries, onChoose }: Props): VNode {
  const { limits } = useNode().status;
  const { items, handlers } = useSteadyList(entries, idOf);
  const most = Math.max(1, ...entries.map(({ count }) => count));
  // A refusal is marked by how its limit stood at the time.
  const isShadow = ({ limit }: TopEntry): boolean =>
    kind === 'heaviest'
      ? limits.some(({ name, shadow }) => shadow && name === limit)
      : kind === 'would-refuse';
  return (
    <ol class={`ranking ${kind}`} {...handlers}>
      {items.map((entry) => (
        <li key={idOf(entry)} style={{ '--share': `${(entry.count / most) * 100}%` }}>
          <button type="button" onClick={() => onChoose(queryOf(entry, limits))}>
            <span class="spread">
              <KeyName
                limit={entry.cause === undefined ? entry.limit : undefined}
                stored={entry.key}
              />
              <small>
                {reasonOf(entry)}
                {isShadow(entry) && <ShadowTag />}
              </small>
            </span>
            <span class="count">{total(entry.count)}</span>
          </button>
        </li>
      ))}
    </ol>
  );
}
