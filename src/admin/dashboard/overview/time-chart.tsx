import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Series } from '../history.ts';
import { type Line, TimePlot } from './time-plot.ts';

interface Props {
  readonly label: string;
  readonly lines: Line[];
  readonly times: number[];
  readonly series: Series[];
  readonly note?: string;
  format(value: number | null): string;
}

export function TimeChart({ label, lines, times, series, note, format }: Props): VNode {
  const container = useRef<HTMLDivElement>(null);
  const plot = useRef<TimePlot | undefined>(undefined);
  useEffect(() => {
    plot.current = new TimePlot(container.current as HTMLElement, lines, format);
    return () => plot.current?.destroy();
  }, []);
  useEffect(() => plot.current?.draw(times, ...series));
  return (
    <div class="chart" role="img" aria-label={label}>
      <div ref={container} class="plot" />
      <p class="chart-note">{note}</p>
    </div>
  );
}
