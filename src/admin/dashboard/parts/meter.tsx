import type { VNode } from 'preact';

const LOW = 0.2;

/** How much is left in one bucket. The figure beside it says the same to a screen reader. */
export function Meter({ share }: { share: number }): VNode {
  return (
    <span class="meter" data-tone={share <= 0 ? 'bad' : share <= LOW ? 'warn' : 'good'}>
      <span class="level" style={{ width: `${Math.min(1, Math.max(0, share)) * 100}%` }} />
    </span>
  );
}
