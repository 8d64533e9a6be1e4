import { expect } from 'vitest';
import { call } from './http.js';
import { apiAt } from './openapi.js';
import { serve, startGateway } from './processes.js';

export const PLANS = {
  monthly: {
    rate: '5/month',
    algorithm: 'fixed-window',
    by: 'tenant',
    plans: { pro: { rate: '1000000/month' }, staff: 'unlimited' },
  },
};

export function withApi(node) {
  const { admin } = node.logs(/^listening/)[0];
  const api = apiAt(admin);
  const send = (key, path = '/', options = {}) =>
    call(node.url, path, { headers: { 'x-api-key': key }, ...options });
  return Object.assign(node, {
    admin,
    api,
    send,
    statusFor: async (key) => (await send(key)).status,
    /** Adds a consumer, and gives its key and that key's id. */
    async signUp(name, settings = { tenant: name }) {
      const path = `/api/consumers/${encodeURIComponent(name)}`;
      expect(await api(`PUT ${path}`, settings)).toMatchObject({ status: 200 });
      return api(`POST ${path}/keys`, {});
    },
    async restart(signal = 'SIGTERM') {
      node.child.kill(signal);
      await node.exit;
      return withApi(
        Object.assign(await serve([node.file]), { file: node.file, settings: node.settings }),
      );
    },
  });
}

/** The real command, closed to all but its customers. */
export async function startShop(upstream, more) {
  const settings = {
    upstream: upstream.url,
    admin: '127.0.0.1:0',
    unknownCallers: 'refuse',
    limits: PLANS,
    ...more,
  };
  return withApi(Object.assign(await startGateway(settings), { settings }));
}
