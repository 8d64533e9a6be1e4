import uPlot from 'uplot';
import { brief, timeOfDay } from '../format.ts';
import type { Series } from '../history.ts';

const LEAST_SPAN_SECONDS = 60;
const DARK = matchMedia('(prefers-color-scheme: dark)');
const AXIS_FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

export interface Line {
  readonly label: string;
  /** A CSS variable that holds a six-digit hex colour. */
  readonly colour: string;
}

/** Read at each drawing, so that the canvas follows a change between light and dark. */
const themed =
  (variable: string, alpha = '') =>
  (): string =>
    getComputedStyle(document.body).getPropertyValue(variable).trim() + alpha;

/** Lines over time that fill their container, with their values under the pointer. */
export class TimePlot {
  readonly #plot: uPlot;
  readonly #resizes: ResizeObserver;
  readonly #redraw = (): void => this.#plot.redraw();

  constructor(container: HTMLElement, lines: Line[], format: (value: number | null) => string) {
    const readout = Object.assign(document.createElement('p'), { className: 'readout' });
    const showReadout = ({ cursor: { idx }, data: [times, ...values] }: uPlot): void => {
      const time = times[idx ?? -1];
      const figures = lines.map(
        ({ label }, i) => `${label} ${format(values[i]?.[idx ?? -1] ?? null)}`,
      );
      readout.textContent = time ? [timeOfDay(time * 1000), ...figures].join(' · ') : '';
    };
    const axis: uPlot.Axis = { stroke: themed('--muted'), font: AXIS_FONT, ticks: { show: false } };
    const options: uPlot.Options = {
      width: 0,
      height: 0,
      padding: [8, 24, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false, y: false } },
      scales: {
        x: { range: (_, first, last) => [Math.min(first, last - LEAST_SPAN_SECONDS), last] },
        y: { range: (_, __, most) => [0, most > 0 ? most * 1.1 : 1] },
      },
      axes: [
        {
          ...axis,
          size: 24,
          space: 90,
          grid: { show: false },
          values: (_, ticks) => ticks.map((seconds) => timeOfDay(seconds * 1000)),
        },
        {
          ...axis,
          size: 38,
          space: 28,
          grid: { stroke: themed('--line'), width: 1 },
          values: (_, ticks) => ticks.map(brief),
        },
      ],
      series: [
        {},
        ...lines.map(({ colour }) => ({
          stroke: themed(colour),
          fill: themed(colour, '1f'),
          width: 1.75,
          // A value between two gaps has no line to show it.
          points: { show: false, size: 4, fill: themed(colour), filter: loneValues },
        })),
      ],
      hooks: { setCursor: [showReadout] },
    };
    this.#plot = new uPlot(options, [[], ...lines.map(() => [])], container);
    container.append(readout);
    this.#resizes = new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = container;
      if (width > 0) this.#plot.setSize({ width, height });
    });
    this.#resizes.observe(container);
    DARK.addEventListener('change', this.#redraw);
  }

  destroy(): void {
    this.#resizes.disconnect();
    DARK.removeEventListener('change', this.#redraw);
    this.#plot.destroy();
  }

  draw(times: number[], ...values: Series[]): void {
    this.#plot.setData([times, ...values]);
  }
}

function loneValues({ data }: uPlot, line: number): number[] {
  const has = (i: number): boolean => typeof data[line]?.[i] === 'number';
  return Array.from(data[0], (_, i) => i).filter((i) => has(i) && !has(i - 1) && !has(i + 1));
}
