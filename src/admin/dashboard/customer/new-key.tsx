import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { IssuedKey } from '../record-types.ts';

/** The key is selected, ready to copy: a page on plain HTTP cannot write to the clipboard. */
export function NewKey({ issued: { id, key } }: { issued: IssuedKey }): VNode {
  const field = useRef<HTMLInputElement>(null);
  // This runs after the dialog has closed and given the focus back to its button.
  useEffect(() => {
    field.current?.focus();
    field.current?.select();
  }, [key]);
  if (key === undefined) {
    return (
      <p class="banner" data-tone="warn" role="alert">
        The key {id} was issued, but the answer that held it was lost. Revoke it, and issue another.
      </p>
    );
  }
  return (
    <div class="banner stack" data-tone="good">
      <label class="field">
        New key
        <input ref={field} class="secret" readOnly value={key} />
      </label>
      <p>Copy it now. It is shown this once, and only its hash is kept.</p>
    </div>
  );
}
