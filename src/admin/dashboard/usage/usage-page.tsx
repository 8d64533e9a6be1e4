import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { api } from '../api.ts';
import { useAction } from '../hooks/use-action.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { goTo, linkTo, type Route } from '../hooks/use-route.ts';
import type { Query } from '../http.ts';
import { escapeKey } from '../key-text.ts';
import { Card } from '../parts/card.tsx';
import { ChoiceField, type Fields, Form, Problem, TextField } from '../parts/form.tsx';
import { CustomerLink } from '../parts/names.tsx';
import type { Column } from '../parts/table.tsx';
import { scopeOf } from '../status.ts';
import { DayChart } from './day-chart.tsx';
import { ModelCosts } from './model-costs.tsx';
import { costOf, currencyOfRows, dayOf, daysOf, type Total, totalsBy } from './totals.ts';
import { UsageTable } from './usage-table.tsx';

const KINDS = [
  ['tenant', 'Tenant'],
  ['consumer', 'Consumer'],
] as const;

/** A plain link could not carry the token. */
function save(file: Blob, name: string): void {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `name` is one customer exactly, as a link gives it. `search` is text that was typed. */
const questionOf = ({ by = 'tenant', from, to, name, search }: Query): Query => ({
  by,
  from,
  to,
  search,
  [by]: name,
});

async function exportCsv(filters: Query): Promise<void> {
  const { by, from, to } = filters;
  save(await api.usageCsv(questionOf(filters)), `usage-by-${by}-${from}-to-${to}.csv`);
}

export function UsagePage({ route }: { route: Route }): VNode {
  const { now, store } = useNode().status;
  const [by, kindTitle] = KINDS.find(([kind]) => kind === route.query.by) ?? KINDS[0];
  const { to = dayOf(now), from = `${to.slice(0, 8)}01`, name, search } = route.query;
  const query = questionOf({ by, from, to, name, search });
  const { value, error } = useAnswer(() => api.usage(query), query);
  const exporting = useAction();
  const [ofDays, ofCustomers] = useMemo(() => {
    const customers = totalsBy(value?.usage ?? [], (row) => row[by] ?? '');
    return [
      totalsBy(value?.usage ?? [], ({ day = '' }) => day),
      [...customers.values()].sort((a, b) => b.allowed - a.allowed),
    ] as const;
  }, [value]);

  const submit = ({ action, text, ...fields }: Fields): void => {
    const filters = { ...fields, [text === name && fields.by === by ? 'name' : 'search']: text };
    goTo('usage', filters);
    if (action === 'export') void exporting.run(() => exportCsv(filters));
  };
  const customerColumn: Column<Total> = {
    title: kindTitle,
    cell: (row) =>
      row.name ? (
        <CustomerLink kind={by} name={row.name} />
      ) : (
        <span class="muted">Callers with no {by}</span>
      ),
  };
  const daysColumn: Column<Total> = {
    title: 'Details',
    cell: (row) =>
      row.name && (
        <a
          href={linkTo('usage', { by, from, to, name: row.name })}
          aria-label={`By day: ${escapeKey(row.name)}`}
        >
          By day
        </a>
      ),
  };
  const dayColumn: Column<Total> = { title: 'Day', cell: (row) => row.name };
  const rows = name ? [...ofDays.values()] : ofCustomers;
  const currency = currencyOfRows(value?.usage);
  return (
    <Card id="usage" title="Usage" scope={scopeOf(store)}>
      <Form class="filters" onSubmit={submit}>
        <TextField label="From (UTC)" name="from" initial={from} kind="day" required />
        <TextField label="To (UTC)" name="to" initial={to} kind="day" required />
        <ChoiceField label="By" name="by" initial={by} options={KINDS} />
        <TextField label="Name" name="text" initial={name ?? search} placeholder="All" />
        <button type="submit" class="primary">
          Show
        </button>
        <button type="submit" name="action" value="export" aria-busy={exporting.isBusy}>
          Export CSV
        </button>
      </Form>
      <Problem text={exporting.problem} />
      {ofDays.size > 0 && <DayChart days={daysOf(from, to, now)} totals={ofDays} />}
      <UsageTable
        first={name ? [dayColumn] : [customerColumn, daysColumn]}
        rows={value && rows}
        currency={currency}
        error={error}
      />
      <ModelCosts
        first={customerColumn}
        totals={ofCustomers.toSorted((a, b) => costOf(b) - costOf(a))}
        currency={currency}
      />
    </Card>
  );
}
