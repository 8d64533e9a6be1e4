import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { api } from '../api.ts';
import type { LimitStatus } from '../api-types.ts';
import { useNode } from '../hooks/use-node.ts';
import { ChangeDialog } from '../parts/dialog.tsx';
import { ChoiceField, type Fields, TextField } from '../parts/form.tsx';
import { TimeField, timeIn } from '../parts/time-field.tsx';
import type { Customer } from '../record-types.ts';
import { patchBetween } from './merge-patch.ts';
import { hintOf, NUMBER_FIELDS, numberNamesOf, ownNumbersOf, UNLIMITED } from './own-numbers.ts';

const ALLOWANCES = [
  ['', 'The numbers below'],
  [UNLIMITED, 'Unlimited'],
] as const;

/** An empty field is left out, which gives that number back to the plan. */
function numbersIn(fields: Fields): Record<string, string | number> {
  if (Object.values(fields).every((typed) => typed === undefined))
    throw new Error('Fill in at least one number.');
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, typed]) =>
      typed ? [[name, /^\d+(\.\d+)?$/.test(typed) ? Number(typed) : typed]] : [],
    ),
  );
}

interface Props {
  readonly customer: Customer;
  /** Those to choose from. There is at least one. */
  readonly limits: readonly LimitStatus[];
}

export function NumbersDialog({ customer, limits }: Props): VNode {
  const { now } = useNode().status;
  const [own] = useState(() => new Map(ownNumbersOf(customer, now)));
  const [limit, setLimit] = useState(limits[0] as LimitStatus);
  const [isLifted, setLifted] = useState(own.get(limit.name) === UNLIMITED);
  const numbers = own.get(limit.name);
  const [end] = useState(own.size > 0 ? customer.until : null);
  const choose = (chosen: string): void => {
    setLimit(limits.find(({ name }) => name === chosen) ?? limit);
    setLifted(own.get(chosen) === UNLIMITED);
  };
  const save = ({ limit: _, allowance, until: typed, ...fields }: Fields): Promise<void> => {
    const until = timeIn(typed, end) ?? null;
    if (until && Date.parse(until) <= now) throw new Error('until: is in the past');
    return api.patchCustomer(customer, {
      limits: { [limit.name]: allowance ?? patchBetween(numbers, numbersIn(fields)) },
      ...(until !== end && { until }),
    });
  };
  return (
    <ChangeDialog title="Own numbers of" subject={customer.name} verb="Save" act={save}>
      <ChoiceField
        label="Limit"
        name="limit"
        initial={limit.name}
        options={limits.map(({ name }) => [name, name])}
        hint={`Without a plan: ${limit.summary}. An empty field below follows the plan.`}
        onChoose={choose}
      />
      <ChoiceField
        label="Allowance"
        name="allowance"
        initial={isLifted ? UNLIMITED : ''}
        options={ALLOWANCES}
        onChoose={(chosen) => setLifted(chosen === UNLIMITED)}
      />
      {(isLifted ? [] : numberNamesOf(limit)).map((name) => (
        <TextField
          key={`${limit.name} ${name}`}
          label={NUMBER_FIELDS[name].label}
          hint={hintOf(name, limit)}
          name={name}
          initial={typeof numbers === 'object' ? `${numbers[name] ?? ''}` : ''}
        />
      ))}
      <TimeField
        label="End"
        name="until"
        initial={end}
        hint="All its own numbers end then. Leave it empty for no end."
      />
    </ChangeDialog>
  );
}
