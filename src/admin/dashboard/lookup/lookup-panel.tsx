import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { KeyQuery } from '../api-types.ts';
import { useNode } from '../hooks/use-node.ts';
import { escapeKey, typedForm, unescapeKey } from '../key-text.ts';
import { Card } from '../parts/card.tsx';
import { Form } from '../parts/form.tsx';
import { isFairQueue, plansOf, scopeOf } from '../status.ts';
import { LookupResult } from './lookup-result.tsx';

/** `sought` is a key that was chosen elsewhere on the page. */
export function LookupPanel({ sought }: { sought: KeyQuery | undefined }): VNode {
  const { status } = useNode();
  const outcome = useRef<HTMLDivElement>(null);
  const [draft, setDraft] = useState({ text: '', limit: '', plan: '', limitCameWithKey: false });
  const [asked, setAsked] = useState<{ query: KeyQuery; round: number } | undefined>(undefined);
  const ask = (query: KeyQuery): void =>
    setAsked((last) => ({ query, round: (last?.round ?? 0) + 1 }));
  const open = (query: KeyQuery): void => {
    setDraft({
      text: escapeKey(typedForm(query.key)),
      limit: query.limit ?? '',
      plan: '',
      limitCameWithKey: true,
    });
    ask(query);
    outcome.current?.focus();
  };
  // A limit that came with a chosen key says nothing of the next key, and would hide what refuses that.
  const retype = (text: string): void =>
    setDraft({ ...draft, text, limit: draft.limitCameWithKey ? '' : draft.limit });
  useLayoutEffect(() => sought && open(sought), [sought]);

  const plans = plansOf(status);
  const choice = (field: 'limit' | 'plan', label: string, none: string, names: string[]): VNode => (
    <select
      name={field}
      aria-label={label}
      value={names.includes(draft[field]) ? draft[field] : ''}
      onChange={({ currentTarget }) =>
        setDraft({
          ...draft,
          [field]: currentTarget.value,
          ...(field === 'limit' && { limitCameWithKey: false }),
        })
      }
    >
      <option value="">{none}</option>
      {names.map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
  return (
    <Card id="lookup" title="Look up a key" scope={scopeOf(status.store)}>
      <Form
        class="filters"
        onSubmit={({ key = '', limit, plan }) => ask({ key: unescapeKey(key), limit, plan })}
      >
        <input
          id="lookup-key"
          name="key"
          aria-label="Key"
          placeholder="Address, consumer, tenant or API key"
          autocomplete="off"
          autocapitalize="off"
          spellcheck={false}
          required
          value={draft.text}
          onInput={({ currentTarget }) => retype(currentTarget.value)}
        />
        {choice(
          'limit',
          'Limit',
          'Every limit',
          status.limits.filter((limit) => !isFairQueue(limit)).map(({ name }) => name),
        )}
        {plans.length > 0 &&
          choice('plan', 'The plan that the caller’s token names', 'Its own plan', plans)}
        <button class="primary" type="submit">
          Look up
        </button>
      </Form>
      <div ref={outcome} id="lookup-outcome" tabIndex={-1}>
        {asked ? (
          <LookupResult key={asked.round} query={asked.query} onOpen={open} />
        ) : (
          <p class="footnote">Type a key, or choose a client from the lists.</p>
        )}
      </div>
    </Card>
  );
}
