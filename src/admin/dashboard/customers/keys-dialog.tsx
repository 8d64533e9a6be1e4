import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { api } from '../api.ts';
import { dayAndTime } from '../format.ts';
import { useAction } from '../hooks/use-action.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { ChangeDialog, Dialog } from '../parts/dialog.tsx';
import { Problem } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import { type Column, Table } from '../parts/table.tsx';
import type { ApiKey, IssuedKey } from '../record-types.ts';

/** The key is selected, ready to copy: a page on plain HTTP cannot write to the clipboard. */
function NewKey({ issued: { id, key } }: { issued: IssuedKey }): VNode {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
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

export function KeysDialog({ consumer, onClose }: { consumer: string; onClose(): void }): VNode {
  const { value, error, refresh } = useAnswer(() => api.consumer(consumer), consumer);
  const { run, isBusy, problem } = useAction();
  const [issued, setIssued] = useState<IssuedKey | undefined>(undefined);
  const [revoking, setRevoking] = useState<string | undefined>(undefined);
  const issue = (): Promise<void> =>
    run(() => api.issueKey(consumer).then(setIssued).finally(refresh));
  const revoke = async (id: string): Promise<void> => {
    await api.revokeKey(consumer, id);
    if (issued?.id === id) setIssued(undefined);
    refresh();
  };
  const columns: Column<ApiKey>[] = [
    { title: 'Id', cell: ({ id }) => <code>{id}</code> },
    { title: 'Issued', cell: ({ createdAt }) => createdAt && dayAndTime(createdAt) },
    { title: 'Expires', cell: ({ expiresAt }) => (expiresAt ? dayAndTime(expiresAt) : 'Never') },
    {
      title: 'Actions',
      class: 'buttons',
      cell: ({ id }) => (
        <button type="button" aria-label={`Revoke: ${id}`} onClick={() => setRevoking(id)}>
          Revoke
        </button>
      ),
    },
  ];
  return (
    <>
      <Dialog
        title={
          <>
            Keys of <Name text={consumer} />
          </>
        }
        onClose={onClose}
      >
        <Table
          columns={columns}
          rows={value?.keys}
          error={error}
          none="It has no keys."
          idOf={({ id }) => id}
        />
        {issued && <NewKey issued={issued} />}
        <Problem text={problem} />
        <div class="actions">
          <button type="button" onClick={onClose}>
            Close
          </button>
          <button type="button" class="primary" aria-busy={isBusy} onClick={issue}>
            Issue a key
          </button>
        </div>
      </Dialog>
      {revoking && (
        <ChangeDialog
          title={`Revoke the key ${revoking}?`}
          verb="Revoke key"
          act={() => revoke(revoking)}
          onClose={() => setRevoking(undefined)}
        >
          <p class="muted">No node will take a new request with it. This cannot be undone.</p>
        </ChangeDialog>
      )}
    </>
  );
}
