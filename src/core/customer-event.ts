export const EVENT_TYPES = ['quota.threshold', 'credits.exhausted', 'plan.changed'] as const;

/** Something that happened to a customer, of which a business may want to hear. */
export interface CustomerEvent {
  /** Every node that notices one occasion gives it the same id, and only the first is stored. */
  readonly id: string;
  readonly type: (typeof EVENT_TYPES)[number];
  /** In epoch milliseconds. */
  readonly at: number;
  readonly data: object;
  /** The names of the webhooks that are to be sent it. */
  readonly to: readonly string[];
}
