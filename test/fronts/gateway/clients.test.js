import { SignJWT } from 'jose';
import { expect, test } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';

async function serve(settings) {
  const upstream = (await startUpstream()).url;
  const gateway = await startGateway({
    upstream,
    admin: '127.0.0.1:0',
    decisionLog: 'all',
    ...settings,
  });
  return {
    ...gateway,
    metrics: async () => (await call(gateway.admin, '/metrics')).text,
    async recordOf(headers) {
      await call(gateway.url, '/', { headers });
      await expect.poll(() => gateway.logs(/^request$/)).toHaveLength(1);
      return gateway.logs(/^request$/)[0];
    },
  };
}

const trustedProxies = ['127.0.0.1', '10.0.0.0/8'];

test.each([
  ['for=192.0.2.1', '192.0.2.1'],
  ['proto=https; For="192.0.2.2:4711";by=10.0.0.1', '192.0.2.2'],
  ['for="[2001:db8::17]:_port"', '2001:db8::17'],
  ['for=198.51.100.9, for=192.0.2.3, for=10.0.0.7', '192.0.2.3'],
  [['for=198.51.100.9', 'for=192.0.2.4'], '192.0.2.4'],
  ['for=198.51.100.9;x=", for="192.0.2.5"', '192.0.2.5'],
  ['for=198.51.100.9;x="\\, for=192.0.2.6', '192.0.2.6'],
  ['for=192.0.2.7;host="a, for=198.51.100.9"', '192.0.2.7'],
  ['for=192.0.2.8;host=a;for=198.51.100.9', '127.0.0.1'],
  ['for=198.51.100.9, for=_hidden', '127.0.0.1'],
  ['for=198.51.100.9, proto=https', '127.0.0.1'],
])('Forwarded: %s names %s', async (forwarded, address) => {
  const { recordOf } = await serve({ trustedProxies, addressHeader: 'Forwarded' });
  expect((await recordOf({ forwarded })).address).toBe(address);
});

test.each([
  [{}, { 'x-real-ip': '192.0.2.1' }, 'x-real-ip', /set addressHeader: x-real-ip/],
  [{}, { forwarded: 'for=192.0.2.1' }, 'forwarded', /set addressHeader: forwarded/],
  [{}, { 'x-forwarded-for': 'unknown' }, 'x-forwarded-for', /make it send/],
  [{ addressHeader: 'X-Mine' }, {}, 'x-mine', /make it send/],
  [
    { addressHeader: 'X-Mine' },
    { 'x-forwarded-for': '192.0.2.1' },
    'x-forwarded-for',
    /set addressH/,
  ],
  [{ upstream: undefined, forwardAuth: 'envoy' }, {}, 'x-forwarded-for', /make it send/],
])(
  'a trusted proxy that names no client is reported: %j %j',
  async (settings, headers, header, advice) => {
    const { url, logs, metrics } = await serve({ trustedProxies, ...settings });
    for (let i = 0; i < 3; i++) await call(url, '/', { headers });
    expect(logs(/names no client/)).toMatchObject([{ header, msg: expect.stringMatching(advice) }]);
    expect(await metrics()).toContain(`weirgate_unnamed_clients_total{header="${header}"} 3`);
  },
);

test('a proxy that names its client is not reported, and nor is a direct caller', async () => {
  for (const [settings, headers] of [
    [{ trustedProxies }, { 'x-forwarded-for': '192.0.2.1' }],
    [{}, {}],
  ]) {
    const { recordOf, logs } = await serve(settings);
    await recordOf(headers);
    expect(logs(/names no client/)).toEqual([]);
  }
});

test.each([
  [{ org: 'acme', roles: ['Reader', 'PRO', 'beta-1'] }, { tenant: 'acme', plan: 'pro' }, 0],
  [{ org: ['acme'], roles: ['Reader', 'beta-1', 'pro'] }, { tenant: 'acme', plan: 'beta-1' }, 0],
  [{ org: 'acme', roles: ['Reader', 'Writer'] }, { tenant: 'acme' }, 0],
  [{ org: ['acme', 'other'], roles: { pro: true } }, {}, 2],
])('the claims %j name %j', async (claims, caller, unusable) => {
  const secret = 's'.repeat(32);
  const { recordOf, logs, metrics } = await serve({
    jwt: { secret, tenantClaim: 'org', planClaim: 'roles' },
    limits: {
      api: { rate: '1/s', by: 'tenant', plans: { pro: { rate: '9/s' } } },
      beta: { rate: '1/s', match: { plan: { like: 'beta-*' } } },
    },
  });
  const token = await new SignJWT(claims)
    .setProtectedHeader({ alg: 'HS256' })
    .sign(Buffer.from(secret));
  const { tenant, plan } = await recordOf({ authorization: `Bearer ${token}` });
  expect({ tenant, plan }).toEqual(caller);
  expect(logs(/names no one tenant/)).toHaveLength(unusable);
  expect(await metrics()).toContain(`weirgate_unusable_claims_total ${unusable}`);
});
