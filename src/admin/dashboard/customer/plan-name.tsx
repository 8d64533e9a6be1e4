import type { VNode } from 'preact';
import { useNode } from '../hooks/use-node.ts';
import { Tag } from '../parts/labels.tsx';
import type { Customer } from '../record-types.ts';
import { ownNumbersOf } from './own-numbers.ts';

/** A plan's name alone would mislead where own numbers outrank it, so it never shows without them. */
export function PlanName({ customer }: { customer: Customer }): VNode {
  const { now } = useNode().status;
  return (
    <>
      {customer.plan ?? <span class="muted">None</span>}
      {ownNumbersOf(customer, now).length > 0 && <Tag>own numbers</Tag>}
      {customer.tenantLimits && <Tag>tenant’s own numbers</Tag>}
    </>
  );
}
