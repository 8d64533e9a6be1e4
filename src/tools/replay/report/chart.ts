import type { Fate, TimelineData } from '../load.ts';
import { ticksOf } from './time-axis.ts';
import { clockAt, count, spanOf } from './words.ts';

const LABELS: Record<Fate, string> = {
  passed: 'allowed at once',
  delayed: 'delayed',
  refused: 'refused',
};

const BRIEF = new Intl.NumberFormat('en-US', { notation: 'compact', maximumFractionDigits: 1 });

export function tallestOf(series: TimelineData, fates: readonly Fate[]): number {
  return Math.max(
    0,
    ...series.passed.map((_, i) =>
      fates.reduce((sum, fate) => sum + (series[fate][i] as number), 0),
    ),
  );
}

export function legendOf(fates: readonly Fate[], { stepSeconds }: TimelineData): string {
  // Printers drop backgrounds, and keep shapes.
  const keys = fates.map(
    (fate) =>
      `<span><svg viewBox="0 0 1 1"><rect class="${fate}" width="1" height="1"/></svg>${LABELS[fate]}</span>`,
  );
  return `<p class="legend">${keys.join('')}<span>requests in each ${spanOf(stepSeconds)}, by UTC</span></p>`;
}

/** Stacked bars that stretch with the page. The labels are HTML, and so keep their size. */
export function barChart(
  series: TimelineData,
  fates: readonly Fate[],
  tallest = tallestOf(series, fates),
): string {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, tallest)));
  const steps = [1, ...(magnitude > 1 ? [1.2, 1.6, 2, 3] : [2]), 4, 6, 8, 10];
  const top = Math.round((steps.find((step) => step * magnitude >= tallest) as number) * magnitude);
  const bins = series.passed.length;
  const timeAt = (bin: number): string =>
    clockAt(Date.parse(series.from) + bin * series.stepSeconds * 1000);
  const ticks = ticksOf(series);
  const rules = ticks.map(({ at }) => `M${(at * bins).toFixed(2)} 0V${top}`).join('');
  const labels = ticks.map(
    ({ at, lines }) => `<span style="left:${(at * 100).toFixed(2)}%">${lines.join('<br>')}</span>`,
  );

  const bars = series.passed.map((_, bin) => {
    let y = top;
    const shown = fates.filter((fate) => series[fate][bin]);
    const blocks = shown.map((fate) => {
      const height = series[fate][bin] as number;
      y -= height;
      return `<rect class="${fate}" x="${bin}" y="${y}" width="0.9" height="${height}"/>`;
    });
    const figures = shown.map((fate) => `${count(series[fate][bin] as number)} ${LABELS[fate]}`);
    return shown.length > 0
      ? `<g><title>${timeAt(bin)}: ${figures.join(', ')}</title>${blocks.join('')}</g>`
      : '';
  });
  return `<div class="chart">
<div class="y"><span>${BRIEF.format(top)}</span><span>${top > 1 ? BRIEF.format(top / 2) : ''}</span><span>0</span></div>
<svg viewBox="0 0 ${bins} ${top}" preserveAspectRatio="none" role="img" aria-label="Requests over time"><path d="M0 ${top / 2}H${bins}${rules}"/>${bars.join('')}</svg>
<div class="x">${labels.join('')}</div>
</div>`;
}
