import type { VNode } from 'preact';
import { api } from '../api.ts';
import type { Balance, Change, Scope } from '../api-types.ts';
import { dayAndTime, sentAmount } from '../format.ts';
import { useAction } from '../hooks/use-action.ts';
import { useHasRole } from '../hooks/use-node.ts';
import { DialogButton } from '../parts/dialog-host.tsx';
import { Form, INPUTS, Problem } from '../parts/form.tsx';
import { ShadowTag, Tag } from '../parts/labels.tsx';
import { Meter } from '../parts/meter.tsx';
import { KeyName } from '../parts/names.tsx';
import { ResetDialog } from './reset-dialog.tsx';
import { extrasText, leftText, planNote, refillText, resetText, topUpText } from './wording.ts';

/** What came of the last reset or top-up. */
export interface Outcome {
  readonly news?: string;
  readonly problem?: string;
}

export function OutcomeNote({ news, problem }: Outcome): VNode {
  return (
    <>
      <p class="news" role="status">
        {news}
      </p>
      <Problem text={problem} />
    </>
  );
}

interface Props {
  readonly balance: Balance;
  readonly scope: Scope;
  /** Without Redis a node knows only its own share, and changes nothing. */
  readonly isFixed: boolean;
  readonly outcome: Outcome;
  onOutcome(outcome: Outcome): void;
}

/** What one key has left of one limit, and the means to change it. */
export function BalanceRow({ balance, scope, isFixed, outcome, onOutcome }: Props): VNode {
  const { run, isBusy } = useAction();
  const mayChange = useHasRole('support') && !balance.slots;
  const { limit, key, plan, shadow, refuses, remaining, capacity, bannedUntil, currency } = balance;
  // The node finds any other plan itself.
  const query = { limit, key, plan: balance.planSeenAt ? undefined : (plan ?? undefined) };
  const topUp = async (asked: number, form: HTMLFormElement): Promise<void> => {
    onOutcome({});
    try {
      const { change } = await api.topUp(query, sentAmount(asked, currency));
      onOutcome({ news: topUpText(change as Change, asked, capacity ?? 0) });
      form.reset();
    } catch (error) {
      onOutcome({ problem: (error as Error).message });
    }
  };
  const reset = async (): Promise<void> =>
    onOutcome({ news: resetText((await api.reset(query)).change as Change) });
  const extras = extrasText(balance);
  const note = planNote(balance);
  return (
    <li>
      <div class="spread">
        <strong>
          {limit}
          {plan && <Tag>{plan}</Tag>}
          {balance.hasOwnNumbers && <Tag>own numbers</Tag>}
          {shadow && <ShadowTag />}
          {refuses && (
            <Tag tone={shadow ? 'warn' : 'bad'}>{shadow ? 'would refuse' : 'refuses'}</Tag>
          )}
        </strong>
        <span class="left">{leftText(balance)}</span>
      </div>
      <KeyName limit={limit} stored={key} />
      {note && <small>{note}</small>}
      {extras && <p class="extras">{extras}</p>}
      {bannedUntil && (
        <p class="problem">Banned until {dayAndTime(bannedUntil)}. A reset lifts the ban.</p>
      )}
      {capacity !== null && <Meter share={(remaining ?? 0) / (capacity || 1)} />}
      {capacity !== null && !isFixed && (
        <div class="spread">
          <small>{refillText(balance)}</small>
          {mayChange && (
            <Form
              class="actions"
              onSubmit={({ tokens }, form) => run(() => topUp(Number(tokens), form))}
            >
              <input
                name="tokens"
                {...INPUTS[currency ? 'money' : 'count']}
                required
                placeholder={currency ?? 'Tokens'}
                aria-label={`${currency ?? 'Tokens'} to add to ${limit}`}
              />
              <button type="submit" aria-busy={isBusy}>
                Top up
              </button>
              <DialogButton
                label="Reset"
                needs="support"
                dialog={<ResetDialog balance={balance} scope={scope} act={reset} />}
              />
            </Form>
          )}
        </div>
      )}
      <OutcomeNote {...outcome} />
    </li>
  );
}
