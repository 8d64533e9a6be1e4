import type { VNode } from 'preact';
import { api } from '../api.ts';
import type { Balance, Balances, KeyQuery } from '../api-types.ts';
import { dayAndTime, timeOfDay } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { isFairQueue } from '../limit-kinds.ts';
import { Problem } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import { BalanceRow } from './balance-row.tsx';

const idOf = ({ limit, key }: Balance): string => `${limit}\n${key}`;

const urgencyOf = ({ refuses, shadow, resetMs }: Balance): number =>
  refuses ? (shadow ? 2 : 3) : Number(resetMs > 0);

/** One for each bucket, with what refuses first. A key whose plan is unknown comes once for each plan. */
const ordered = (balances: readonly Balance[]): Balance[] =>
  balances
    .filter((balance, i) => balances.findIndex((first) => idOf(first) === idOf(balance)) === i)
    .sort((a, b) => urgencyOf(b) - urgencyOf(a));

function remarkOn({ degraded, unused, balances }: Balances, hasQueue: boolean): string {
  if (degraded) return 'Redis is away: this is the node’s share, and cannot be changed.';
  if (unused && hasQueue) return 'That key has spent nothing, but a fair queue keeps no balances.';
  if (balances.length === 0) return 'That key is unused: no limit has anything under it.';
  return unused ? 'That key is unused, or all that it spent has come back.' : '';
}

interface Props {
  readonly query: KeyQuery;
  onOpen(query: KeyQuery): void;
}

/** Balances are never polled, which would cost the store a call each. They are read again when Redis or the policy changes. */
export function LookupResult({ query, onOpen }: Props): VNode {
  const { store, limits } = useNode().status;
  const policy = limits.map(({ name, summary, shadow }) => [name, summary, shadow]);
  const lookUp = async (): Promise<Balances & { at: number }> => ({
    ...(await api.lookUp(query)),
    at: Date.now(),
  });
  const { value: answer, error } = useAnswer(lookUp, [store.degraded, policy]);
  if (error) return <Problem text={error.message} />;
  if (!answer)
    return (
      <p class="footnote" role="status">
        Looking…
      </p>
    );
  const { similar = [], callerBannedUntil } = answer;
  return (
    <>
      <p class="footnote" role="status">
        Read at {timeOfDay(answer.at)}. {remarkOn(answer, limits.some(isFairQueue))}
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
      <ul id="balances">
        {ordered(answer.balances).map((balance) => (
          <BalanceRow
            key={idOf(balance)}
            found={balance}
            scope={answer.scope}
            isFixed={answer.degraded}
          />
        ))}
      </ul>
    </>
  );
}
