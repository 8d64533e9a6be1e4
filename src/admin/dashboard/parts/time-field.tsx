import type { VNode } from 'preact';
import { instantOf } from '../../../core/time-zones.ts';
import { dayAndTime, dayAndTimeIn } from '../format.ts';
import { TextField } from './form.tsx';

const typedForm = (time: string, zone?: string): string =>
  (zone ? dayAndTimeIn(zone, time) : dayAndTime(time)).slice(0, 16).replace(' ', 'T');

/** What was typed, as the API takes it. A field has no seconds, so one that was left alone gives its `initial`. */
export function timeIn(
  typed: string | undefined,
  initial?: string | null,
  zone?: string,
): string | undefined {
  if (initial && typed === typedForm(initial, zone)) return initial;
  return typed && new Date(zone ? instantOf(zone, Date.parse(`${typed}Z`)) : typed).toISOString();
}

interface Props {
  readonly label: string;
  readonly name: string;
  readonly initial?: string | null | undefined;
  /** Default: the browser's. */
  readonly zone?: string;
  readonly hint?: string;
  readonly required?: boolean;
}

export function TimeField({ initial, zone, hint = '', ...field }: Props): VNode {
  return (
    <TextField
      {...field}
      kind="time"
      initial={initial ? typedForm(initial, zone) : ''}
      hint={`In ${zone ?? 'your time zone'}. ${hint}`}
    />
  );
}
