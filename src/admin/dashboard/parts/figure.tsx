import type { VNode } from 'preact';

interface Props {
  readonly label: string;
  /** The class of its line in the chart. */
  readonly line?: string;
  readonly value: string;
  readonly note: string;
}

/** One entry of a `dl.figures`. */
export function Figure({ label, line, value, note }: Props): VNode {
  return (
    <div>
      <dt class={line && `swatch ${line}`}>{label}</dt>
      <dd>{value}</dd>
      <dd>{note}</dd>
    </div>
  );
}
