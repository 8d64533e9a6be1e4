// Puts the details of a line of the audit log into words.

import { amount, dayAndTime, signed } from '../format.ts';
import type { Customer } from '../record-types.ts';
import { limitsText } from './own-numbers.ts';

/** The record before a change has its times as numbers, and the one after has them as text. */
type Time = string | number;

interface Terms {
  readonly tenant?: string;
  readonly plan?: string;
  readonly limits?: Customer['limits'];
  readonly until?: Time | null;
  readonly billingAnchor?: Time;
  readonly next?: { readonly plan: string | null; readonly at: Time };
}

export interface Details extends Terms {
  /** A customer's record, or a balance. */
  readonly before?: Terms | number;
  readonly after?: number;
  readonly isMetadataChanged?: boolean;
  readonly consumer?: string;
  readonly id?: string;
  readonly limit?: string;
  readonly amount?: number;
  readonly currency?: string;
  readonly reason?: string;
}

const timeText = (time: Time | null | undefined): string | undefined =>
  time ? dayAndTime(time) : undefined;

const TERMS: Readonly<Record<string, (terms: Terms) => string | undefined>> = {
  Plan: ({ plan }) => plan,
  'Next plan': ({ next }) => next && `${next.plan ?? 'none'} from ${dayAndTime(next.at)}`,
  'Billing day': ({ billingAnchor }) => timeText(billingAnchor),
  'Own numbers': ({ limits }) => limits && limitsText(limits),
  'End of own numbers': ({ until }) => timeText(until),
  Tenant: ({ tenant }) => tenant,
};

function differences(before: Terms, after: Terms): string[] {
  return Object.entries(TERMS).flatMap(([title, read]) =>
    read(before) === read(after)
      ? []
      : `${title}: ${read(before) ?? 'none'} → ${read(after) ?? 'none'}`,
  );
}

export function detailsText(action: string, details: Details): string[] {
  const { before, after = 0, consumer, id, limit, currency, until, reason } = details;
  if (typeof before === 'number')
    return [`${limit}: ${amount(before, currency)} → ${amount(after, currency)} left`];
  if (/^(added|changed) /.test(action)) {
    // In a tenant's own line, `tenant` is its name and no term.
    const terms = { ...details, tenant: consumer && details.tenant };
    return [
      ...differences(before ?? {}, terms),
      ...(details.isMetadataChanged ? ['Metadata changed'] : []),
    ];
  }
  if (action.endsWith('next plan'))
    return differences({ plan: before?.plan }, { plan: details.plan });
  const facts = [
    action.endsWith('a key') && id,
    details.amount !== undefined && `${limit}: ${signed(details.amount, currency)}`,
    until && `Until ${dayAndTime(until)}`,
    reason,
  ];
  return facts.filter((fact) => typeof fact === 'string');
}
