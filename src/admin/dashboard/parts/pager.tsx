import type { VNode } from 'preact';

interface Props {
  /** From 0. */
  readonly page: number;
  readonly hasNext: boolean;
  onTurn(page: number): void;
}

/** The buttons are never `disabled`, which would take the focus from the one that was just pressed. */
export function Pager({ page, hasNext, onTurn }: Props): VNode | null {
  if (page === 0 && !hasNext) return null;
  return (
    <div class="actions pager">
      <button type="button" aria-disabled={page === 0} onClick={() => page > 0 && onTurn(page - 1)}>
        Previous
      </button>
      <span role="status">Page {page + 1}</span>
      <button type="button" aria-disabled={!hasNext} onClick={() => hasNext && onTurn(page + 1)}>
        Next
      </button>
    </div>
  );
}
