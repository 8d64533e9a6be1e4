import type { VNode } from 'preact';
import { api } from '../api.ts';
import { useNode } from '../hooks/use-node.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { ChoiceField, type Fields, TextField } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import { plansOf } from '../plans.ts';
import type { Ban, CustomerKind } from '../record-types.ts';
import { BannedCaller } from './banned-caller.tsx';
import { KeysDialog } from './keys-dialog.tsx';

/** What an operator has set out to do. */
export type Task =
  | { type: 'add'; kind: CustomerKind }
  | { type: 'plan'; kind: CustomerKind; name: string; plan: string | null }
  | { type: 'remove'; kind: CustomerKind; name: string }
  | { type: 'keys'; name: string }
  | { type: 'ban'; kind: CustomerKind | 'ip'; name?: string }
  | { type: 'lift'; ban: Ban };

function PlanField({ initial, none }: { initial?: string | null; none: string }): VNode {
  const plans = new Set(plansOf(useNode().status).concat(initial ?? []));
  const options = ['', ...plans].map((plan) => [plan, plan || none] as const);
  return <ChoiceField label="Plan" name="plan" initial={initial ?? ''} options={options} />;
}

interface Props {
  readonly task: Task;
  onAdded(name: string): void;
  onClose(): void;
}

export function TaskDialog({ task, onAdded, onClose }: Props): VNode {
  switch (task.type) {
    case 'add': {
      const isConsumer = task.kind === 'consumer';
      const add = ({ name = '', ...settings }: Fields): Promise<void> =>
        api.addCustomer(task.kind, name, settings).then(() => onAdded(name));
      return (
        <ChangeDialog title={`Add a ${task.kind}`} verb="Add" act={add} onClose={onClose}>
          <TextField label="Name" name="name" required />
          {isConsumer && (
            <TextField label="Tenant" name="tenant" placeholder="Optional. A new one is added" />
          )}
          <PlanField none={isConsumer ? 'Its tenant’s, or none' : 'None'} />
        </ChangeDialog>
      );
    }
    case 'plan':
      return (
        <ChangeDialog
          title={
            <>
              Change the plan of <Name text={task.name} />
            </>
          }
          verb="Save"
          act={({ plan }) => api.changePlan(task.kind, task.name, plan)}
          onClose={onClose}
        >
          <PlanField initial={task.plan} none="None" />
          {task.kind === 'tenant' && (
            <p class="muted">A tenant has one plan, so this holds for all of its consumers.</p>
          )}
        </ChangeDialog>
      );
    case 'remove':
      return (
        <ChangeDialog
          title={
            <>
              Remove <Name text={task.name} />?
            </>
          }
          verb="Remove"
          act={() => api.removeCustomer(task.kind, task.name)}
          onClose={onClose}
        >
          <p class="muted">
            {task.kind === 'consumer'
              ? 'Its keys stop working.'
              : 'It must have no consumers left.'}{' '}
            Its usage history is kept.
          </p>
        </ChangeDialog>
      );
    case 'keys':
      return <KeysDialog consumer={task.name} onClose={onClose} />;
    case 'ban':
      return (
        <ChangeDialog
          title={
            task.name ? (
              <>
                Ban <Name text={task.name} />
              </>
            ) : (
              'Ban an address'
            )
          }
          verb="Ban"
          act={(fields) => api.ban({ [task.kind]: task.name, ...fields })}
          onClose={onClose}
        >
          {task.kind === 'ip' && <TextField label="Address or range" name="ip" required />}
          <TextField label="Duration" name="for" initial="1h" required />
          <TextField label="Reason" name="reason" placeholder="Optional" />
        </ChangeDialog>
      );
    case 'lift':
      return (
        <ChangeDialog
          title="Lift this ban?"
          verb="Lift"
          act={() => api.liftBan(task.ban.id)}
          onClose={onClose}
        >
          <BannedCaller ban={task.ban} />
          {task.ban.limit && <p class="muted">This also resets its usage of {task.ban.limit}.</p>}
        </ChangeDialog>
      );
  }
}
