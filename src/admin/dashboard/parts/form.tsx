import type { ComponentChildren, Ref, VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';

/** A form's fields by name, trimmed. An empty one is undefined. */
export type Fields = Readonly<Record<string, string | undefined>>;

interface FormProps {
  readonly id?: string;
  readonly class: string;
  readonly children: ComponentChildren;
  onSubmit(fields: Fields, form: HTMLFormElement): void;
}

export function Form({ onSubmit, ...props }: FormProps): VNode {
  const submit = (event: Event): void => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const entries = [...new FormData(form)].map(([name, value]) => [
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
}

/** Fills a field when `initial` changes. A `value` would undo the typing at each refresh of the page. */
function useInitial<Field extends HTMLInputElement | HTMLSelectElement>(initial = ''): Ref<Field> {
  const field = useRef<Field>(null);
  useLayoutEffect(() => {
    if (field.current) field.current.value = initial;
  }, [initial]);
  return field;
}

interface TextProps extends FieldProps {
  readonly isDay?: boolean;
  readonly placeholder?: string;
  readonly required?: boolean;
}

export function TextField({ label, initial, isDay, ...props }: TextProps): VNode {
  const field = useInitial<HTMLInputElement>(initial);
  const typing = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false } as const;
  return (
    <label class="field">
      {label}
      <input {...props} {...(isDay ? { type: 'date' } : typing)} ref={field} />
    </label>
  );
}

interface ChoiceProps extends FieldProps {
  /** Each option's text, by its value. */
  readonly options: readonly (readonly [value: string, text: string])[];
}

export function ChoiceField({ label, name, initial, options }: ChoiceProps): VNode {
  const field = useInitial<HTMLSelectElement>(initial);
  return (
    <label class="field">
      {label}
      <select ref={field} name={name} aria-label={label}>
        {options.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Problem({ text }: { text: string | undefined }): VNode {
  return (
    <p class="problem" role="alert">
      {text}
    </p>
  );
}
