import type { VNode } from 'preact';
import { counted, exact, total } from '../format.ts';
import { sum } from '../history.ts';
import { Figure } from '../parts/figure.tsx';
import type { Total } from './totals.ts';

interface Props {
  readonly days: readonly string[];
  readonly totals: ReadonlyMap<string, Total>;
}

/** A bar for each day, with the refused on top of the allowed. */
export function DayChart({ days, totals }: Props): VNode {
  const bars = days.map((day) => ({ day, allowed: 0, refused: 0, ...totals.get(day) }));
  const most = Math.max(1, ...bars.map(({ allowed, refused }) => allowed + refused));
  const busiest = bars.find(({ allowed, refused }) => allowed + refused === most);
  const heightOf = (count: number): string =>
    count > 0 ? `max(1px, ${(count / most) * 100}%)` : '0';
  const span = `in ${counted(days.length, 'day')}`;
  return (
    <>
      <dl class="figures">
        <Figure
          label="Allowed"
          line="allowed"
          value={total(sum(bars.map(({ allowed }) => allowed)))}
          note={span}
        />
        <Figure
          label="Refused"
          line="refused"
          value={total(sum(bars.map(({ refused }) => refused)))}
          note={span}
        />
        <Figure label="Busiest day" value={total(most)} note={busiest?.day ?? ''} />
      </dl>
      <div class="days" role="img" aria-label="Requests allowed and refused on each day">
        {bars.map(({ day, allowed, refused }) => (
          <span key={day} title={`${day}: ${exact(allowed)} allowed, ${exact(refused)} refused`}>
            <span class="refused" style={{ height: heightOf(refused) }} />
            <span class="allowed" style={{ height: heightOf(allowed) }} />
          </span>
        ))}
      </div>
      <p class="day-axis footnote">
        {[...new Set([days[0], days.at(-1)])].map((day) => (
          <span key={day}>{day}</span>
        ))}
      </p>
    </>
  );
}
