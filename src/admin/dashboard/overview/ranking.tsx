import type { VNode } from 'preact';
import type { KeyQuery, LimitStatus, TopEntry } from '../api-types.ts';
import { causeText } from '../causes.ts';
import { roundedAmount, total } from '../format.ts';
import { useNode } from '../hooks/use-node.ts';
import { linkToCustomer } from '../hooks/use-route.ts';
import { useSteadyList } from '../hooks/use-steady-list.ts';
import { escapeKey, readKey } from '../key-text.ts';
import { ShadowTag } from '../parts/labels.tsx';
import { KeyName } from '../parts/names.tsx';
import { isFairQueue } from '../status.ts';

const idOf = ({ cause, limit, key, otherLimits }: TopEntry): string =>
  JSON.stringify([key, cause, otherLimits === undefined && limit]);

export const countOf = (entry: TopEntry): number => entry.total ?? entry.count;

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

/** It stands beside the entry's button, since a link cannot be inside one. */
function PageLink({ entry: { cause, limit, key } }: { entry: TopEntry }): VNode | null {
  const outline = useNode().status.limits.find(({ name }) => cause === undefined && name === limit);
  const { customer } = readKey(key, outline).findLast((part) => part.customer) ?? {};
  if (customer === undefined) return null;
  const label = `Page of the ${customer.kind} ${escapeKey(customer.name)}`;
  // biome-ignore lint/a11y/useAnchorContent: the style sheet draws an arrow in it
  return <a class="onward" href={linkToCustomer(customer)} aria-label={label} title={label} />;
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
  const most = Math.max(Number.MIN_VALUE, ...entries.map(countOf));
  // A refusal is marked by how its limit stood at the time.
  const isShadow = ({ limit }: TopEntry): boolean =>
    kind === 'heaviest'
      ? limits.some(({ name, shadow }) => shadow && name === limit)
      : kind === 'would-refuse';
  return (
    <ol class={`ranking ${kind}`} {...handlers}>
      {items.map((entry) => (
        <li key={idOf(entry)} style={{ '--share': `${(countOf(entry) / most) * 100}%` }}>
          <button type="button" onClick={() => onChoose(queryOf(entry, limits))}>
            <span class="spread">
              <KeyName
                limit={entry.cause === undefined ? entry.limit : undefined}
                stored={entry.key}
                isPlain
              />
              <small>
                {reasonOf(entry)}
                {isShadow(entry) && <ShadowTag />}
              </small>
            </span>
            <span class="count">
              {entry.currency ? roundedAmount(entry.count, entry.currency) : total(countOf(entry))}
            </span>
          </button>
          <PageLink entry={entry} />
        </li>
      ))}
    </ol>
  );
}
