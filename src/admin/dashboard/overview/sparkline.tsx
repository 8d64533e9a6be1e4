import type { VNode } from 'preact';
import type { Series } from '../history.ts';

export const SPARKLINE_SECONDS = 60;
const HEIGHT = 100;

interface Props {
  readonly times: number[];
  readonly allowed: Series;
  readonly refused: Series;
}

/** Allowed and refused on one scale. Plain SVG, since a policy may need a hundred of them. */
export function Sparkline({ times, allowed, refused }: Props): VNode {
  const start = (times.at(-1) ?? 0) - SPARKLINE_SECONDS;
  const most = Math.max(...[...allowed, ...refused].map((value) => value ?? 0));
  const pathOf = (values: Series): string => {
    if (!values.some(Boolean)) return '';
    const steps = values.map((value, i) => {
      if (value === null) return '';
      const [x, y] = [(times[i] ?? 0) - start, HEIGHT * (1 - value / most)];
      return `${typeof values[i - 1] === 'number' ? 'L' : 'M'}${x.toFixed(1)} ${y.toFixed(1)}`;
    });
    return steps.join('');
  };
  return (
    <svg
      class="sparkline"
      viewBox={`0 0 ${SPARKLINE_SECONDS} ${HEIGHT}`}
      preserveAspectRatio="none"
      role="img"
      aria-label="Allowed and refused in the last minute"
    >
      <path class="refused" d={pathOf(refused)} />
      <path class="allowed" d={pathOf(allowed)} />
    </svg>
  );
}
