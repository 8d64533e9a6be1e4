import type { VNode } from 'preact';
import { api } from '../api.ts';
import type { Balances, KeyQuery } from '../api-types.ts';
import { dayAndTime } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { Problem } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import { isFairQueue } from '../status.ts';
import { BalanceList } from './balance-list.tsx';

function remarkOn({ degraded, unused, balances }: Balances, hasQueue: boolean): string {
  if (degraded) return '';
  if (unused && hasQueue) return 'That key has spent nothing, but a fair queue keeps no balances.';
  if (balances.length === 0) return 'That key is unused: no limit has anything under it.';
  return unused ? 'That key is unused, or all that it spent has come back.' : '';
}

interface Props {
  readonly query: KeyQuery;
  onOpen(query: KeyQuery): void;
}

export function LookupResult({ query, onOpen }: Props): VNode {
  const { limits } = useNode().status;
  const { value: answer, error } = useAnswer(() => api.lookUp(query), query);
  if (error && !answer) return <Problem text={error.message} />;
  if (!answer)
    return (
      <p class="footnote" role="status">
        Looking…
      </p>
    );
  const { similar = [], callerBannedUntil } = answer;
  return (
    <>
      <Problem text={error?.message} />
      <p class="footnote" role="status">
        {remarkOn(answer, limits.some(isFairQueue))}
      </p>
      {callerBannedUntil && (
        <p class="problem">This caller is banned until {dayAndTime(callerBannedUntil)}.</p>
      )}
      {similar.length > 0 && (
        <p class="offers">
          Did you mean
          {similar.map((name) => (
            <button
              key={name}
              type="button"
              class="link"
              onClick={() => onOpen({ key: name, limit: query.limit })}
            >
              <Name text={name} />
            </button>
          ))}
        </p>
      )}
      <BalanceList answer={answer} />
    </>
  );
}
