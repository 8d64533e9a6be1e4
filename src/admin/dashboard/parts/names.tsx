import { Fragment, type VNode } from 'preact';
import { useNode } from '../hooks/use-node.ts';
import { linkToCustomer } from '../hooks/use-route.ts';
import { escapeKey, readKey } from '../key-text.ts';
import type { CustomerName } from '../record-types.ts';

/** Text that a caller or a customer chose. It is isolated, so right-to-left letters move nothing else. */
export function Name({ text }: { text: string }): VNode {
  return <bdi class="name">{escapeKey(text)}</bdi>;
}

export function CustomerLink({ kind, name }: CustomerName): VNode {
  return (
    <a href={linkToCustomer({ kind, name })}>
      <Name text={name} />
    </a>
  );
}

interface KeyProps {
  readonly limit: string | undefined;
  readonly stored: string;
  /** Set inside a button, which can hold no link. */
  readonly isPlain?: boolean;
}

/** A stored key as the names in it, or with a word on why it has none. */
export function KeyName({ limit, stored, isPlain }: KeyProps): VNode {
  const outline = useNode().status.limits.find(({ name }) => name === limit);
  return (
    <span class="key" title={escapeKey(stored)}>
      {readKey(stored, outline).map(({ text, note, customer }, i) => (
        <Fragment key={i}>
          {i > 0 && <span class="muted"> · </span>}
          {customer && !isPlain ? <CustomerLink {...customer} /> : <Name text={text} />}
          {note && <small> ({note})</small>}
        </Fragment>
      ))}
    </span>
  );
}
