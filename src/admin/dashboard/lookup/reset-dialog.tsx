import type { VNode } from 'preact';
import type { Balance, Scope } from '../api-types.ts';
import { tokensOrMoney } from '../format.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { KeyName } from '../parts/names.tsx';

interface Props {
  readonly balance: Balance;
  readonly scope: Scope;
  act(): Promise<void>;
}

export function ResetDialog({ balance, scope, act }: Props): VNode {
  const { limit, key, startsEmpty, remaining, currency } = balance;
  return (
    <ChangeDialog title="Reset this key?" verb="Reset key" act={act}>
      <KeyName limit={limit} stored={key} isPlain />
      <p class="muted">
        Its usage under the limit {limit} is forgotten{' '}
        {scope === 'fleet' ? 'across the whole fleet' : 'on this node'}.
      </p>
      {startsEmpty && (
        <p class="banner" data-tone="warn">
          This bucket starts empty, so a reset takes away its{' '}
          {tokensOrMoney(remaining ?? 0, currency)}. To give it more, top it up.
        </p>
      )}
    </ChangeDialog>
  );
}
