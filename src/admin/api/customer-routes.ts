// The part of the table in routes.ts that is about tenants and consumers.

import { addKey, pauseKey, revokeKey } from '../customers/api-keys.ts';
import * as consumers from '../customers/consumers.ts';
import { addGrant, getCredits } from '../customers/credits.ts';
import * as tenants from '../customers/tenants.ts';
import { balancesOfCustomer } from '../keys/key-admin.ts';
import * as inputs from './inputs.ts';
import { Balances } from './node-answers.ts';
import * as records from './record-answers.ts';
import { type Route, route } from './route.ts';

const creditRoutes = (list: string, noun: string): Record<string, Route> => ({
  [`GET /api/${list}/{name}/credits`]: route({
    id: `get${noun}Credits`,
    summary: 'Its credits, and the ledger of their grants',
    access: 'viewer',
    query: inputs.LogQuery,
    answer: records.Credits,
    handle: getCredits,
  }),
  [`POST /api/${list}/{name}/credits`]: route({
    id: `grant${noun}Credits`,
    summary: 'Add credits, or take some away',
    access: 'admin',
    body: inputs.GrantBody,
    once: true,
    status: 201,
    answer: records.Granted,
    handle: addGrant,
  }),
});

export const CUSTOMER_ROUTES: Readonly<Record<string, Route>> = {
  'GET /api/tenants': route({
    id: 'listTenants',
    summary: 'List tenants by name',
    access: 'viewer',
    query: inputs.PageQuery,
    answer: records.Tenants,
    handle: tenants.listTenants,
  }),
  'GET /api/tenants/{name}': route({
    id: 'getTenant',
    summary: 'Get a tenant',
    access: 'viewer',
    answer: records.Tenant,
    handle: tenants.getTenant,
  }),
  'PUT /api/tenants/{name}': route({
    id: 'putTenant',
    summary: 'Add or replace a tenant',
    access: 'admin',
    body: inputs.TenantBody,
    conditional: true,
    once: true,
    answer: records.Tenant,
    handle: tenants.putTenant,
  }),
  'PATCH /api/tenants/{name}': route({
    id: 'patchTenant',
    summary: 'Change only what the body names',
    access: 'admin',
    body: inputs.TenantPatch,
    once: true,
    answer: records.Tenant,
    handle: tenants.patchTenant,
  }),
  'GET /api/tenants/{name}/balances': route({
    id: 'getTenantBalances',
    summary: 'Its balances, and any other that refuses one of its consumers',
    access: 'viewer',
    answer: Balances,
    handle: async (context, call) =>
      balancesOfCustomer(context, { tenant: (await tenants.getTenant(context, call)).name }),
  }),
  ...creditRoutes('tenants', 'Tenant'),
  'DELETE /api/tenants/{name}': route({
    id: 'deleteTenant',
    summary: 'Remove a tenant that has no consumers',
    access: 'admin',
    once: true,
    status: 204,
    handle: tenants.deleteTenant,
  }),
  'GET /api/consumers': route({
    id: 'listConsumers',
    summary: 'List consumers by name',
    access: 'viewer',
    query: inputs.ConsumersQuery,
    answer: records.Consumers,
    handle: consumers.listConsumers,
  }),
  'GET /api/consumers/{name}': route({
    id: 'getConsumer',
    summary: 'Get a consumer',
    access: 'viewer',
    answer: records.Consumer,
    handle: consumers.getConsumer,
  }),
  'PUT /api/consumers/{name}': route({
    id: 'putConsumer',
    summary: 'Add or replace a consumer',
    access: 'admin',
    body: inputs.ConsumerBody,
    conditional: true,
    once: true,
    answer: records.Consumer,
    handle: consumers.putConsumer,
  }),
  'PATCH /api/consumers/{name}': route({
    id: 'patchConsumer',
    summary: 'Change only what the body names',
    access: 'admin',
    body: inputs.ConsumerPatch,
    once: true,
    answer: records.Consumer,
    handle: consumers.patchConsumer,
  }),
  'GET /api/consumers/{name}/balances': route({
    id: 'getConsumerBalances',
    summary: "Its balances and its tenant's, and any other that refuses it",
    access: 'viewer',
    answer: Balances,
    handle: async (context, call) => {
      const { name, tenant } = await consumers.getConsumer(context, call);
      return balancesOfCustomer(context, { consumer: name, tenant: tenant ?? undefined });
    },
  }),
  ...creditRoutes('consumers', 'Consumer'),
  'DELETE /api/consumers/{name}': route({
    id: 'deleteConsumer',
    summary: 'Remove a consumer and its keys',
    access: 'admin',
    once: true,
    status: 204,
    handle: consumers.deleteConsumer,
  }),
  'POST /api/consumers/{name}/keys': route({
    id: 'addKey',
    summary: 'Issue a key, or add the hash of one',
    access: 'admin',
    body: inputs.KeyBody,
    once: true,
    status: 201,
    answer: records.IssuedKey,
    handle: addKey,
  }),
  'PATCH /api/consumers/{name}/keys/{id}': route({
    id: 'pauseKey',
    summary: 'Pause a key, or resume it',
    access: 'admin',
    body: inputs.KeyPatch,
    once: true,
    answer: records.ApiKey,
    handle: pauseKey,
  }),
  'DELETE /api/consumers/{name}/keys/{id}': route({
    id: 'revokeKey',
    summary: 'Revoke a key',
    access: 'admin',
    once: true,
    status: 204,
    handle: revokeKey,
  }),
};
