import type { ComponentChildren, VNode } from 'preact';
import { dayAndTime, dayAndTimeIn, span } from '../format.ts';
import { Card } from '../parts/card.tsx';
import { CustomerLink } from '../parts/names.tsx';
import type { Customer } from '../record-types.ts';
import { EditButton } from './edit-button.tsx';
import { BillingDayDialog, CallOffDialog, NextPlanDialog, PlanDialog } from './plan-dialogs.tsx';
import { PlanName } from './plan-name.tsx';

interface TermProps {
  readonly title: string;
  readonly tools?: ComponentChildren;
  readonly children: ComponentChildren;
}

function Term({ title, tools, children }: TermProps): VNode {
  return (
    <div>
      <dt>{title}</dt>
      <dd>{children}</dd>
      <dd class="tools">{tools}</dd>
    </div>
  );
}

export function PlanCard({ customer }: { customer: Customer }): VNode {
  const { tenant, next, billingAnchor, timeZone, period } = customer;
  const button = (label: string, Dialog: typeof PlanDialog): VNode | false =>
    !tenant && (
      <EditButton customer={customer} label={label} dialog={<Dialog customer={customer} />} />
    );
  return (
    <Card id="plan" title="Plan and billing">
      {tenant && (
        <p class="footnote">
          These are those of its tenant, <CustomerLink kind="tenant" name={tenant} />, and are
          changed there.
        </p>
      )}
      <dl class="terms">
        <Term title="Plan" tools={button('Change plan', PlanDialog)}>
          <PlanName customer={customer} />
        </Term>
        <Term
          title="Next"
          tools={
            <>
              {button('Schedule', NextPlanDialog)}
              {next && button('Call off', CallOffDialog)}
            </>
          }
        >
          {next ? (
            `${next.plan ?? 'No plan'} from ${dayAndTime(next.at)}`
          ) : (
            <span class="muted">No change is due</span>
          )}
        </Term>
        <Term title="Billing day" tools={button('Change day', BillingDayDialog)}>
          {billingAnchor ? (
            `Counted from ${dayAndTimeIn(timeZone, billingAnchor)} ${timeZone}`
          ) : (
            <span class="muted">Follows the calendar</span>
          )}
        </Term>
        <Term title="This period">{span(period)}</Term>
      </dl>
    </Card>
  );
}
