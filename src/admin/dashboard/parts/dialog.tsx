import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { useAction } from '../hooks/use-action.ts';
import { type Fields, Form, Problem } from './form.tsx';

interface DialogProps {
  readonly title: ComponentChildren;
  readonly children: ComponentChildren;
  onClose(): void;
}

/** It is open for as long as it is rendered, so it goes with its page. */
export function Dialog({ title, children, onClose }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    // The page is inert until the dialog has left it.
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  return (
    <dialog ref={dialog} class="card stack" aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{title}</h2>
      {children}
    </dialog>
  );
}

interface ChangeProps extends DialogProps {
  /** The label of the button that makes the change. */
  readonly verb: string;
  act(fields: Fields): Promise<unknown>;
}

/** Asks before a change, and stays open with the reason if that fails. */
export function ChangeDialog({ verb, act, children, ...props }: ChangeProps): VNode {
  const { run, isBusy, problem } = useAction();
  return (
    <Dialog {...props}>
      <Form class="stack" onSubmit={(fields) => run(() => act(fields).then(props.onClose))}>
        {children}
        <Problem text={problem} />
        <div class="actions">
          <button type="button" onClick={props.onClose}>
            Cancel
          </button>
          <button class="primary" type="submit" aria-busy={isBusy}>
            {verb}
          </button>
        </div>
      </Form>
    </Dialog>
  );
}
