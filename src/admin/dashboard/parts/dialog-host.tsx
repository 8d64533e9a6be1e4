// A dialog belongs to the page and not to its button, so it outlasts a refresh that moves that button's row.

import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import type { Role } from '../api-types.ts';
import { useHasRole } from '../hooks/use-node.ts';
import { escapeKey } from '../key-text.ts';

/** Undefined closes the one that is open. */
type ShowDialog = (dialog: VNode | undefined) => void;

const DialogContext = createContext<ShowDialog>(() => {});

export const useShowDialog = (): ShowDialog => useContext(DialogContext);

export function DialogHost({ children }: { children: ComponentChildren }): VNode {
  const [dialog, show] = useState<VNode | undefined>(undefined);
  return (
    <DialogContext.Provider value={show}>
      {children}
      {dialog}
    </DialogContext.Provider>
  );
}

interface ButtonProps {
  readonly label: string;
  /** What it acts on, for a screen reader, where each row has such a button. */
  readonly subject?: string | undefined;
  /** The least role that is offered it. */
  readonly needs: Role;
  readonly isPrimary?: boolean;
  /** It keeps the values that it was opened with, so a refresh undoes no typing. */
  readonly dialog: VNode;
}

export function DialogButton({
  label,
  subject,
  needs,
  isPrimary,
  dialog,
}: ButtonProps): VNode | null {
  const show = useShowDialog();
  if (!useHasRole(needs)) return null;
  return (
    <button
      type="button"
      class={isPrimary ? 'primary' : undefined}
      aria-label={subject && `${label}: ${escapeKey(subject)}`}
      onClick={() => show(dialog)}
    >
      {label}
    </button>
  );
}
