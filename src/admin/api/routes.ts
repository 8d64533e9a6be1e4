// Every route of the admin port. After a change here, `npm run schema` rewrites docs/reference/openapi.yaml.

import { listAudit } from '../customers/audit.ts';
import { addBan, deleteBan, listBans } from '../customers/bans.ts';
import { listDeliveries, listEvents, retryDeliveries } from '../customers/events.ts';
import { showHealth, showMetrics, showReadiness, showStatus, showTop } from '../figures.ts';
import { listNodes, listRefusals, searchRefusals } from '../fleet-routes.ts';
import { adjustKey, lookUpKey } from '../keys/key-admin.ts';
import { exportFile } from '../transfer/export.ts';
import { importFile } from '../transfer/import.ts';
import { NDJSON } from '../transfer/lines.ts';
import { getUsage } from '../usage/report.ts';
import { CUSTOMER_ROUTES } from './customer-routes.ts';
import * as inputs from './inputs.ts';
import { Balances, Status, Top } from './node-answers.ts';
import * as records from './record-answers.ts';
import { type Route, route } from './route.ts';

const TEXT = 'text/plain';

export const ROUTES: Readonly<Record<string, Route>> = {
  'GET /healthz': route({
    id: 'health',
    summary: 'Whether the process runs',
    access: 'anyone',
    media: TEXT,
    show: showHealth,
  }),
  'GET /readyz': route({
    id: 'readiness',
    summary: 'Whether it takes traffic',
    access: 'anyone',
    media: TEXT,
    show: showReadiness,
  }),
  'GET /metrics': route({
    id: 'metrics',
    summary: 'Prometheus metrics',
    access: 'scraper',
    media: TEXT,
    show: showMetrics,
  }),
  'GET /api/status': route({
    id: 'getStatus',
    summary: "The limits, and this node's totals",
    access: 'viewer',
    answer: Status,
    show: showStatus,
  }),
  'GET /api/top': route({
    id: 'getTop',
    summary: "The fleet's most refused and heaviest keys",
    access: 'viewer',
    query: inputs.TopQuery,
    answer: Top,
    show: showTop,
  }),
  'POST /api/keys/lookup': route({
    id: 'lookUpKey',
    summary: "A key's balances",
    access: 'viewer',
    body: inputs.LookupBody,
    answer: Balances,
    handle: lookUpKey,
  }),
  'POST /api/keys/reset': route({
    id: 'resetKey',
    summary: "Forget a key's usage, and lift its ban",
    access: 'support',
    body: inputs.ResetBody,
    once: true,
    answer: Balances,
    handle: adjustKey,
  }),
  'POST /api/keys/top-up': route({
    id: 'topUpKey',
    summary: 'Give back some of what a key has used',
    access: 'support',
    body: inputs.TopUpBody,
    once: true,
    answer: Balances,
    handle: adjustKey,
  }),
  ...CUSTOMER_ROUTES,
  'GET /api/bans': route({
    id: 'listBans',
    summary: 'List the bans in force',
    access: 'viewer',
    query: inputs.PageQuery,
    answer: records.Bans,
    handle: listBans,
  }),
  'POST /api/bans': route({
    id: 'addBan',
    summary: 'Ban an address, a consumer or a tenant. Only an admin may ban a range',
    access: 'support',
    body: inputs.BanBody,
    once: true,
    status: 201,
    answer: records.Ban,
    handle: addBan,
  }),
  'DELETE /api/bans/{id}': route({
    id: 'deleteBan',
    summary: 'Lift a ban. Only an admin may lift that of a range',
    access: 'support',
    once: true,
    status: 204,
    handle: deleteBan,
  }),
  'GET /api/usage': route({
    id: 'getUsage',
    summary: 'Usage by UTC day, or by billing period',
    access: 'viewer',
    query: inputs.UsageQuery,
    answer: records.Usage,
    media: 'text/csv',
    handle: getUsage,
  }),
  'GET /api/audit': route({
    id: 'listAudit',
    summary: 'The changes that were made',
    access: 'viewer',
    query: inputs.AuditQuery,
    answer: records.Audit,
    handle: listAudit,
  }),
  'GET /api/events': route({
    id: 'listEvents',
    summary: 'What has happened to customers, the oldest first',
    access: 'viewer',
    query: inputs.LogQuery,
    answer: records.Events,
    handle: listEvents,
  }),
  'GET /api/deliveries': route({
    id: 'listDeliveries',
    summary: 'The events that a webhook has failed to take so far, the oldest first',
    access: 'viewer',
    query: inputs.DeliveriesQuery,
    answer: records.Deliveries,
    handle: listDeliveries,
  }),
  'POST /api/deliveries/retry': route({
    id: 'retryDeliveries',
    summary: 'Try those again now. Any for a webhook that is gone go to those of the policy',
    access: 'admin',
    answer: records.Retried,
    handle: retryDeliveries,
  }),
  'GET /api/refusals': route({
    id: 'listRefusals',
    summary: "The fleet's recent refusals, the latest first",
    access: 'viewer',
    query: inputs.RefusalsQuery,
    answer: records.Refusals,
    handle: listRefusals,
  }),
  'POST /api/refusals/search': route({
    id: 'searchRefusals',
    summary: 'The latest 100 that match. It is a POST so that no API key is ever in a URL',
    access: 'viewer',
    body: inputs.RefusalsBody,
    answer: records.Refusals,
    handle: searchRefusals,
  }),
  'GET /api/nodes': route({
    id: 'listNodes',
    summary: "The fleet's serving processes",
    access: 'viewer',
    answer: records.Nodes,
    handle: listNodes,
  }),
  'GET /api/export': route({
    id: 'export',
    summary: 'Customers, the hashes of their keys, bans and usage as one file',
    access: 'admin',
    media: NDJSON,
    handle: exportFile,
  }),
  'POST /api/import': route({
    id: 'import',
    summary: 'Merge a file from `/api/export`',
    access: 'admin',
    upload: NDJSON,
    answer: records.Imported,
    handle: importFile,
  }),
};
