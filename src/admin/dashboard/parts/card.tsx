import type { ComponentChildren, VNode } from 'preact';
import type { Scope } from '../api-types.ts';
import { ScopeTag } from './labels.tsx';

interface Props {
  readonly id: string;
  readonly title: ComponentChildren;
  /** Whose figures it has. */
  readonly scope?: Scope | undefined;
  readonly tools?: ComponentChildren;
  readonly children: ComponentChildren;
}

export function Card({ id, title, scope, tools, children }: Props): VNode {
  return (
    <section id={id} class="card" aria-labelledby={`${id}-title`}>
      <header>
        <h2 id={`${id}-title`}>{title}</h2>
        {scope && <ScopeTag scope={scope} />}
        <div class="tools">{tools}</div>
      </header>
      {children}
    </section>
  );
}
