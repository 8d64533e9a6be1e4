import type { VNode } from 'preact';
import { dayAndTime } from '../format.ts';
import { TextField } from './form.tsx';

const typedForm = (time: string): string => dayAndTime(time).slice(0, 16).replace(' ', 'T');

/** What was typed, as the API takes it. A field has no seconds, so one that was left alone gives its `initial`. */
export function timeIn(typed: string | undefined, initial?: string | null): string | undefined {
  if (initial && typed === typedForm(initial)) return initial;
  return typed && new Date(typed).toISOString();
}

interface Props {
  readonly label: string;
  readonly name: string;
  readonly initial?: string | null | undefined;
  readonly hint?: string;
  readonly required?: boolean;
}

export function TimeField({ initial, hint = '', ...field }: Props): VNode {
  return (
    <TextField
      {...field}
      kind="time"
      initial={initial ? typedForm(initial) : ''}
      hint={`In your time zone. ${hint}`}
    />
  );
}
