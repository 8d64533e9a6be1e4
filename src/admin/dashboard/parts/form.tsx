import type { ComponentChildren, Ref, VNode } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';

/** A form's fields by name, trimmed. An empty one is undefined. */
export type Fields = Readonly<Record<string, string | undefined>>;

interface FormProps {
  readonly id?: string;
  readonly class: string;
  readonly children: ComponentChildren;
  onSubmit(fields: Fields, form: HTMLFormElement): void;
}

export function Form({ onSubmit, ...props }: FormProps): VNode {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    // A browser would take spaces alone for an answer.
    for (const input of form.querySelectorAll<HTMLInputElement>('input:required'))
      if (input.value.trim() === '') input.value = '';
    if (!form.reportValidity()) return;
    const entries = [...new FormData(form, event.submitter)].map(([name, value]) => [
      name,
      `${value}`.trim() || undefined,
    ]);
    onSubmit(Object.fromEntries(entries), form);
  };
  return <form {...props} onSubmit={submit} />;
}

interface FieldProps {
  readonly label: string;
  readonly name: string;
  readonly initial?: string | undefined;
  readonly hint?: string | undefined;
  readonly required?: boolean;
}

interface Control<Field> {
  readonly ref: Ref<Field>;
  readonly name: string;
  readonly required: boolean | undefined;
  readonly 'aria-label': string;
  readonly 'aria-describedby': string | undefined;
}

/** Fills its control when `initial` changes. A `value` would undo the typing at each refresh of the page. */
function Labelled<Field extends HTMLElement & { value: string }>({
  label,
  name,
  initial = '',
  hint,
  required,
  children,
}: FieldProps & { children(control: Control<Field>): VNode }): VNode {
  const ref = useRef<Field>(null);
  const hintId = useId();
  useLayoutEffect(() => {
    if (ref.current) ref.current.value = initial;
  }, [initial]);
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is what `children` gives
    <label class="field">
      {label}
      {children({ ref, name, required, 'aria-label': label, 'aria-describedby': hint && hintId })}
      {hint && <small id={hintId}>{hint}</small>}
    </label>
  );
}

const AS_TYPED = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false } as const;

export const INPUTS = {
  text: AS_TYPED,
  day: { type: 'date' },
  time: { type: 'datetime-local' },
  count: { type: 'number', min: 1 },
  money: { type: 'number', min: 0.000001, step: 'any' },
} as const;

interface TextProps extends FieldProps {
  readonly kind?: keyof typeof INPUTS;
  readonly placeholder?: string;
}

export function TextField({ kind = 'text', placeholder, ...field }: TextProps): VNode {
  return (
    <Labelled<HTMLInputElement> {...field}>
      {(control) => <input {...control} {...INPUTS[kind]} placeholder={placeholder} />}
    </Labelled>
  );
}

export function CodeField(field: FieldProps): VNode {
  return (
    <Labelled<HTMLTextAreaElement> {...field}>
      {(control) => <textarea {...control} {...AS_TYPED} rows={8} />}
    </Labelled>
  );
}

interface ChoiceProps extends FieldProps {
  /** Each option's text, by its value. */
  readonly options: readonly (readonly [value: string, text: string])[];
  onChoose?(value: string): void;
}

export function ChoiceField({ options, onChoose, ...field }: ChoiceProps): VNode {
  return (
    <Labelled<HTMLSelectElement> {...field}>
      {(control) => (
        <select {...control} onChange={({ currentTarget }) => onChoose?.(currentTarget.value)}>
          {options.map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

export function Problem({ text }: { text: string | undefined }): VNode {
  return (
    <p class="problem" role="alert">
      {text}
    </p>
  );
}
