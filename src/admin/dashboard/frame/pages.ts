import type { FunctionComponent } from 'preact';
import { CustomersPage } from '../customers/customers-page.tsx';
import { NodesPage } from '../fleet/nodes-page.tsx';
import { RefusalsPage } from '../fleet/refusals-page.tsx';
import type { Route } from '../hooks/use-route.ts';
import { OverviewPage } from '../overview/overview-page.tsx';
import { UsagePage } from '../usage/usage-page.tsx';

export interface Page {
  readonly path: string;
  readonly title: string;
  readonly View: FunctionComponent<{ route: Route }>;
  readonly needsDatabase?: true;
}

const OVERVIEW: Page = { path: '', title: 'Overview', View: OverviewPage };

export const PAGES: readonly Page[] = [
  OVERVIEW,
  { path: 'customers', title: 'Customers', View: CustomersPage, needsDatabase: true },
  { path: 'usage', title: 'Usage', View: UsagePage, needsDatabase: true },
  { path: 'refusals', title: 'Refusals', View: RefusalsPage },
  { path: 'nodes', title: 'Nodes', View: NodesPage },
];

export const pageAt = (wanted: string): Page =>
  PAGES.find(({ path }) => path === wanted) ?? OVERVIEW;
