import type { VNode } from 'preact';
import { api } from '../api.ts';
import { dayAndTime } from '../format.ts';
import { useNode } from '../hooks/use-node.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { ChoiceField, type Fields } from '../parts/form.tsx';
import { TimeField, timeIn } from '../parts/time-field.tsx';
import type { Customer } from '../record-types.ts';
import { plansOf } from '../status.ts';
import { limitsText, ownNumbersOf } from './own-numbers.ts';

interface Props {
  readonly customer: Customer;
}

export function PlanField({ initial, none }: { initial?: string | null; none: string }): VNode {
  const plans = new Set(plansOf(useNode().status).concat(initial ?? []));
  const options = ['', ...plans].map((plan) => [plan, plan || none] as const);
  return <ChoiceField label="Plan" name="plan" initial={initial ?? ''} options={options} />;
}

/** Neither answer is a safe default: kept numbers can undo an upgrade, and ended ones a promise. */
function OwnNumbersQuestion({ customer }: Props): VNode | null {
  if (ownNumbersOf(customer, useNode().status.now).length === 0) return null;
  const options = [
    ['', 'Choose…'],
    ['keep', 'Keep them'],
    ['end', 'End them with the change'],
  ] as const;
  return (
    <ChoiceField
      label="Its own numbers"
      name="numbers"
      options={options}
      hint={`They outrank any plan. It has ${limitsText(customer.limits)}${customer.until ? `, until ${dayAndTime(customer.until)}` : ''}.`}
      required
    />
  );
}

export function PlanDialog({ customer }: Props): VNode {
  const { kind, name, next } = customer;
  const save = ({ plan, numbers }: Fields): Promise<void> =>
    api.patchCustomer(customer, { plan: plan ?? null, ...(numbers === 'end' && { limits: null }) });
  return (
    <ChangeDialog title="Change the plan of" subject={name} verb="Save" act={save}>
      <PlanField initial={customer.plan} none="None" />
      <OwnNumbersQuestion customer={customer} />
      {kind === 'tenant' && (
        <p class="muted">
          This holds for all of its consumers, which keep any numbers of their own.
        </p>
      )}
      {next && (
        <p class="muted">
          It still moves to {next.plan ?? 'no plan'} at {dayAndTime(next.at)}.
        </p>
      )}
    </ChangeDialog>
  );
}

export function NextPlanDialog({ customer }: Props): VNode {
  const { name, next, period, until } = customer;
  const initial = next?.at ?? period.to;
  const save = ({ plan, numbers, ...fields }: Fields): Promise<void> => {
    const at = timeIn(fields.at, initial) as string;
    // An end that was set with the earlier schedule follows the new answer.
    const wasTied = until !== null && until === next?.at;
    const endsThen = numbers === 'end' && (until === null || until > at || wasTied);
    return api.patchCustomer(customer, {
      next: { plan: plan ?? null, at },
      ...(endsThen && { until: at }),
      ...(numbers === 'keep' && wasTied && { until: null }),
    });
  };
  return (
    <ChangeDialog title="Schedule the next plan of" subject={name} verb="Save" act={save}>
      <PlanField initial={next ? next.plan : customer.plan} none="None" />
      <TimeField label="From" name="at" initial={initial} required />
      <OwnNumbersQuestion customer={customer} />
    </ChangeDialog>
  );
}

export function CallOffDialog({ customer }: Props): VNode {
  const callOff = (): Promise<void> => api.patchCustomer(customer, { next: null });
  return (
    <ChangeDialog
      title="Call off the next plan of"
      subject={customer.name}
      verb="Call it off"
      act={callOff}
    >
      <p class="muted">It stays on its present plan. Any end of its own numbers stays as it is.</p>
    </ChangeDialog>
  );
}

export function BillingDayDialog({ customer }: Props): VNode {
  const { name, billingAnchor: initial, timeZone } = customer;
  const save = ({ billingAnchor }: Fields): Promise<void> =>
    api.patchCustomer(customer, {
      billingAnchor: timeIn(billingAnchor, initial, timeZone) ?? null,
    });
  return (
    <ChangeDialog title="Change the billing day of" subject={name} verb="Save" act={save}>
      <TimeField
        label="Start of a period"
        name="billingAnchor"
        initial={initial}
        zone={timeZone}
        hint="Leave it empty to follow the calendar."
      />
      <p class="muted">What it has spent in the running period is not given back.</p>
    </ChangeDialog>
  );
}
