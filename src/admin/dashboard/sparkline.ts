import type { Series } from './history.ts';

export const SPARKLINE_SECONDS = 60;
const HEIGHT = 100;

function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string>,
): SVGElementTagNameMap[Tag] {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** Allowed and refused on one scale. Plain SVG, since a policy may need a hundred of them. */
export class Sparkline {
  readonly #allowed = svg('path', { class: 'allowed' });
  readonly #refused = svg('path', { class: 'refused' });
  readonly element = svg('svg', {
    class: 'sparkline',
    viewBox: `0 0 ${SPARKLINE_SECONDS} ${HEIGHT}`,
    preserveAspectRatio: 'none',
    role: 'img',
    'aria-label': 'Allowed and refused in the last minute',
  });

  constructor() {
    this.element.append(this.#refused, this.#allowed);
  }

  draw(times: number[], allowed: Series, refused: Series): void {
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
    this.#allowed.setAttribute('d', pathOf(allowed));
    this.#refused.setAttribute('d', pathOf(refused));
  }
}
