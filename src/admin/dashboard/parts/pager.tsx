import type { VNode } from 'preact';
import { exact } from '../format.ts';

interface Props {
  /** How many rows come before those that are shown. */
  readonly skipped: number;
  readonly shown: number;
  readonly total: number;
  onPrevious(): void;
  onNext(): void;
}

/** It goes above its table, so that the keyboard need not pass every row to reach it. */
export function Pager({ skipped, shown, total, onPrevious, onNext }: Props): VNode | null {
  if (total === 0) return null;
  const range = shown > 0 ? `${exact(skipped + 1)}–${exact(skipped + shown)}` : 'None';
  // A button is never `disabled`, which would take the focus from the one that was just pressed.
  const button = (label: string, isUsable: boolean, turn: () => void): VNode | false =>
    shown < total && (
      <button type="button" aria-disabled={!isUsable} onClick={() => isUsable && turn()}>
        {label}
      </button>
    );
  return (
    <div class="actions pager">
      <span class="muted" role="status">
        {range} of {exact(total)}
      </span>
      {button('Previous', skipped > 0, onPrevious)}
      {button('Next', skipped + shown < total, onNext)}
    </div>
  );
}
