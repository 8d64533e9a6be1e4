import { expect } from 'vitest';
import { startGateway } from './gateway.js';
import { call } from './http.js';
import { apiAt } from './openapi.js';

export const PLANS = {
  monthly: {
    rate: '5/month',
    algorithm: 'fixed-window',
    by: 'tenant',
    plans: { pro: { rate: '1000000/month' }, staff: 'unlimited' },
  },
};

export function withApi(node) {
  const { admin, restart } = node;
  const api = apiAt(admin);
  const send = (key, path = '/', options = {}) =>
    call(node.url, path, { headers: { 'x-api-key': key }, ...options });
  return Object.assign(node, {
    api,
    send,
    statusFor: async (key) => (await send(key)).status,
    /** Adds a consumer, and gives its key and that key's id. */
    async signUp(name, settings = { tenant: name }) {
      const path = `/api/consumers/${encodeURIComponent(name)}`;
      expect(await api(`PUT ${path}`, settings)).toMatchObject({ status: 200 });
      return api(`POST ${path}/keys`, {});
    },
    restart: async (signal) =>
      withApi(Object.assign(await restart(signal), { settings: node.settings })),
  });
}

/** A gateway that is closed to all but its customers. */
export async function startShop(upstream, more, start = startGateway) {
  const settings = {
    upstream: upstream.url,
    admin: '127.0.0.1:0',
    unknownCallers: 'refuse',
    limits: PLANS,
    ...more,
  };
  return withApi(Object.assign(await start(settings), { settings }));
}
