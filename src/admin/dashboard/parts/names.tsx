import { Fragment, type VNode } from 'preact';
import { useNode } from '../hooks/use-node.ts';
import { escapeKey, readKey } from '../key-text.ts';

/** Text that a caller or a customer chose. It is isolated, so right-to-left letters move nothing else. */
export function Name({ text }: { text: string }): VNode {
  return <bdi class="name">{escapeKey(text)}</bdi>;
}

/** A stored key as the names in it, or with a word on why it has none. */
export function KeyName({ limit, stored }: { limit: string | undefined; stored: string }): VNode {
  const outline = useNode().status.limits.find(({ name }) => name === limit);
  return (
    <span class="key" title={escapeKey(stored)}>
      {readKey(stored, outline).map(({ text, note }, i) => (
        <Fragment key={i}>
          {i > 0 && <span class="muted"> · </span>}
          <Name text={text} />
          {note && <small> ({note})</small>}
        </Fragment>
      ))}
    </span>
  );
}
