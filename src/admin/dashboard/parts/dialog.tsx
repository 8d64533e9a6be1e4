import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { useAction } from '../hooks/use-action.ts';
import { useShowDialog } from './dialog-host.tsx';
import { type Fields, Form, Problem } from './form.tsx';
import { Name } from './names.tsx';

/** The API names a bad field as a program would send it. An operator knows it by its label. */
function inWordsOf(form: HTMLFormElement, message: string): string {
  const [, path, fault] = /^([^:]+): (.*)$/s.exec(message) ?? [];
  const field = form.elements.namedItem(path?.split('.').at(-1) ?? '');
  const label = field instanceof HTMLElement && field.getAttribute('aria-label');
  return label ? `${label}: ${fault}` : message;
}

interface Props {
  readonly title: string;
  /** The name that the title ends with. */
  readonly subject?: string | undefined;
  /** The label of the button that makes the change. */
  readonly verb: string;
  readonly children: ComponentChildren;
  act(fields: Fields): Promise<unknown>;
}

/** Asks before a change, and stays open with the reason if that fails. A `DialogButton` opens it. */
export function ChangeDialog({ title, subject, verb, act, children }: Props): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const show = useShowDialog();
  const { run, isBusy, problem } = useAction();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    // The page is inert until the dialog has left it.
    return () => queueMicrotask(() => opener?.focus());
  }, []);
  // An answer that comes after Cancel must not close a dialog that was opened since.
  const close = (): void => {
    if (dialog.current?.isConnected) show(undefined);
  };
  const submit = async (fields: Fields, form: HTMLFormElement): Promise<void> => {
    try {
      await act(fields);
    } catch (error) {
      throw new Error(inWordsOf(form, (error as Error).message));
    }
    close();
  };
  return (
    <dialog ref={dialog} class="card stack" aria-labelledby={titleId} onClose={close}>
      <h2 id={titleId}>
        {title} {subject && <Name text={subject} />}
      </h2>
      <Form class="stack" onSubmit={(fields, form) => run(() => submit(fields, form))}>
        {children}
        <Problem text={problem} />
        <div class="actions">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class="primary" type="submit" aria-busy={isBusy}>
            {verb}
          </button>
        </div>
      </Form>
    </dialog>
  );
}
