import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import type { Balance, Balances, Change, Scope } from '../api-types.ts';
import { dayAndTime } from '../format.ts';
import { useAction } from '../hooks/use-action.ts';
import { type Fields, Form, Problem } from '../parts/form.tsx';
import { ShadowTag, Tag } from '../parts/labels.tsx';
import { Meter } from '../parts/meter.tsx';
import { KeyName } from '../parts/names.tsx';
import { ResetDialog } from './reset-dialog.tsx';
import { leftText, planNote, refillText, resetText, topUpText } from './wording.ts';

interface Props {
  readonly found: Balance;
  readonly scope: Scope;
  /** Without Redis a node knows only its own share, and changes nothing. */
  readonly isFixed: boolean;
}

/** What one key has left of one limit, and the means to change it. */
export function BalanceRow({ found, scope, isFixed }: Props): VNode {
  const [{ balance, news }, setLatest] = useState({ balance: found, news: '' });
  const [isResetting, setResetting] = useState(false);
  const { run, isBusy, problem } = useAction();
  const { limit, key, plan, shadow, refuses, remaining, capacity, bannedUntil } = balance;
  // The node finds any other plan itself.
  const query = { limit, key, plan: found.planSeenAt ? undefined : (found.plan ?? undefined) };
  const show = ({ balances, change }: Balances, describe: (change: Change) => string): void =>
    setLatest({ balance: balances[0] as Balance, news: describe(change as Change) });
  const topUp = ({ tokens }: Fields, form: HTMLFormElement): Promise<void> =>
    run(async () => {
      const asked = Number(tokens);
      setLatest({ balance, news: '' });
      show(await api.topUp(query, asked), (change) => topUpText(change, asked, capacity ?? 0));
      form.reset();
    });
  const note = planNote(balance);
  return (
    <li>
      <div class="spread">
        <strong>
          {limit}
          {plan && <Tag>{plan}</Tag>}
          {shadow && <ShadowTag />}
          {refuses && (
            <Tag tone={shadow ? 'warn' : 'bad'}>{shadow ? 'would refuse' : 'refuses'}</Tag>
          )}
        </strong>
        <span class="left">{leftText(balance)}</span>
      </div>
      <KeyName limit={limit} stored={key} />
      {note && <small>{note}</small>}
      {bannedUntil && (
        <p class="problem">Banned until {dayAndTime(bannedUntil)}. A reset lifts the ban.</p>
      )}
      {capacity !== null && <Meter share={(remaining ?? 0) / (capacity || 1)} />}
      {capacity !== null && !isFixed && (
        <div class="spread">
          <small>{refillText(balance)}</small>
          {!balance.slots && (
            <Form class="actions" onSubmit={topUp}>
              <input
                name="tokens"
                type="number"
                min="1"
                required
                placeholder="Tokens"
                aria-label={`Tokens to add to ${limit}`}
              />
              <button type="submit" aria-busy={isBusy}>
                Top up
              </button>
              <button type="button" onClick={() => setResetting(true)}>
                Reset
              </button>
            </Form>
          )}
        </div>
      )}
      <p class="news" role="status">
        {news}
      </p>
      <Problem text={problem} />
      {isResetting && (
        <ResetDialog
          balance={balance}
          scope={scope}
          act={async () => show(await api.reset(query), resetText)}
          onClose={() => setResetting(false)}
        />
      )}
    </li>
  );
}
