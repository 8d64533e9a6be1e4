import type { FunctionComponent } from 'preact';
import { CustomerPage } from '../customer/customer-page.tsx';
import { CustomersPage } from '../customers/customers-page.tsx';
import { NodesPage } from '../fleet/nodes-page.tsx';
import { RefusalsPage } from '../fleet/refusals-page.tsx';
import type { Route } from '../hooks/use-route.ts';
import { OverviewPage } from '../overview/overview-page.tsx';
import { UsagePage } from '../usage/usage-page.tsx';
import { WebhooksPage } from '../webhooks/webhooks-page.tsx';

export interface Page {
  readonly path: string;
  readonly title: string;
  readonly View: FunctionComponent<{ route: Route }>;
  readonly needsDatabase?: true;
  /** For a page with no tab of its own, the path of the one that it lies under. */
  readonly tab?: string;
}

const OVERVIEW: Page = { path: '', title: 'Overview', View: OverviewPage };

const PAGES: readonly Page[] = [
  OVERVIEW,
  { path: 'customers', title: 'Customers', View: CustomersPage, needsDatabase: true },
  { path: 'usage', title: 'Usage', View: UsagePage, needsDatabase: true },
  { path: 'refusals', title: 'Refusals', View: RefusalsPage },
  { path: 'nodes', title: 'Nodes', View: NodesPage },
  { path: 'webhooks', title: 'Webhooks', View: WebhooksPage, needsDatabase: true },
  { path: 'tenant', title: 'Tenant', View: CustomerPage, needsDatabase: true, tab: 'customers' },
  {
    path: 'consumer',
    title: 'Consumer',
    View: CustomerPage,
    needsDatabase: true,
    tab: 'customers',
  },
];

export const TABS = PAGES.filter(({ tab }) => tab === undefined);

export const pageAt = (wanted: string): Page =>
  PAGES.find(({ path }) => path === wanted) ?? OVERVIEW;
