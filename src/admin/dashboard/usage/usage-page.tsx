import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { api } from '../api.ts';
import { useAction } from '../hooks/use-action.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { goTo, linkTo, type Route } from '../hooks/use-route.ts';
import { Card } from '../parts/card.tsx';
import { ChoiceField, type Fields, Form, Problem, TextField } from '../parts/form.tsx';
import { Name } from '../parts/names.tsx';
import type { Column } from '../parts/table.tsx';
import { scopeOf } from '../scope.ts';
import { DayChart } from './day-chart.tsx';
import { dayOf, daysOf, type Total, totalsBy } from './totals.ts';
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

export function UsagePage({ route }: { route: Route }): VNode {
  const { now, store } = useNode().status;
  const [by, kindTitle] = KINDS.find(([kind]) => kind === route.query.by) ?? KINDS[0];
  const { to = dayOf(now), from = `${to.slice(0, 8)}01`, name } = route.query;
  const query = { by, from, to, [by]: name };
  const { value, error, refresh } = useAnswer(() => api.usage(query), query);
  const exporting = useAction();
  const [ofDays, ofCustomers] = useMemo(() => {
    const customers = totalsBy(value?.usage ?? [], (row) => row[by] ?? '');
    return [
      totalsBy(value?.usage ?? [], ({ day = '' }) => day),
      [...customers.values()].sort((a, b) => b.allowed - a.allowed),
    ] as const;
  }, [value]);

  const show = (fields: Fields): void => {
    goTo('usage', fields);
    refresh();
  };
  const exportCsv = (): Promise<void> =>
    exporting.run(async () =>
      save(await api.usageCsv(query), `usage-by-${by}-${from}-to-${to}.csv`),
    );
  const customerColumn: Column<Total> = {
    title: kindTitle,
    cell: (row) =>
      row.name ? (
        <a href={linkTo('usage', { by, from, to, name: row.name })}>
          <Name text={row.name} />
        </a>
      ) : (
        <span class="muted">Callers with no {by}</span>
      ),
  };
  const dayColumn: Column<Total> = { title: 'Day', cell: (row) => row.name };
  const rows = name ? [...ofDays.values()] : ofCustomers;
  return (
    <Card
      id="usage"
      title="Usage"
      scope={scopeOf(store)}
      tools={
        <button type="button" aria-busy={exporting.isBusy} onClick={exportCsv}>
          Export CSV
        </button>
      }
    >
      <Form class="filters" onSubmit={show}>
        <TextField label="From (UTC)" name="from" initial={from} isDay required />
        <TextField label="To (UTC)" name="to" initial={to} isDay required />
        <ChoiceField label="By" name="by" initial={by} options={KINDS} />
        <TextField label="Name" name="name" initial={name} placeholder="All" />
        <button type="submit" class="primary">
          Show
        </button>
      </Form>
      <Problem text={exporting.problem} />
      {ofDays.size > 0 && !error && <DayChart days={daysOf(from, to, now)} totals={ofDays} />}
      <UsageTable
        key={JSON.stringify(query)}
        first={name ? dayColumn : customerColumn}
        rows={value && rows}
        error={error}
      />
    </Card>
  );
}
