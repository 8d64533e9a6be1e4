import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { policyText, startGateway } from './gateway.js';
import { call, startUpstream, statusesOf } from './http.js';

export const perDay = (burst, more) => ({ rate: '1/day', burst, ...more });
export const hashed = (key) => `sha256:${createHash('sha256').update(key).digest('hex')}`;

/** A gateway with an admin port, and the means to call both of its ports. */
export async function startNode(settings = {}, start = startGateway) {
  const upstream = settings.forwardAuth ? undefined : (await startUpstream()).url;
  const policy = { upstream, admin: '127.0.0.1:0', trustedProxies: 1, ...settings };
  const node = await start(policy);
  const { admin, reload } = node;
  const post = (action, body) =>
    call(admin, `/api/keys/${action}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
  return Object.assign(node, {
    policy,
    post,
    get: async (path) => (await call(admin, path)).json(),
    balances: async (body) => (await post('lookup', body)).json().balances,
    send: (count, headers, path = '/') =>
      statusesOf(node.url, ...Array(count).fill({ path, headers })),
    async reload(changes) {
      writeFileSync(node.file, policyText({ ...policy, ...changes }));
      await reload();
    },
  });
}

export const faultOf = (answer) => [answer.status, answer.json().error.code];
