import type { ComponentChildren, VNode } from 'preact';
import type { Scope } from '../api-types.ts';
import { scopeName } from '../status.ts';

export type Tone = 'good' | 'warn' | 'bad';

export function Tag({ tone, children }: { tone?: Tone; children: ComponentChildren }): VNode {
  return (
    <span class="tag" data-tone={tone}>
      {children}
    </span>
  );
}

export function ShadowTag(): VNode {
  return (
    <span class="tag" title="Counts what it would refuse, and refuses nothing">
      shadow
    </span>
  );
}

export function ScopeTag({ scope }: { scope: Scope }): VNode {
  return <span class={`scope ${scope}`}>{scopeName(scope)}</span>;
}
