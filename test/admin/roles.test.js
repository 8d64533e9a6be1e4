import { expect, test } from 'vitest';
import { startShop } from '../support/customers.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { startGateway } from '../support/gateway.js';
import { startUpstream } from '../support/http.js';
import { OPENAPI } from '../support/openapi.js';
import { startPostgres } from '../support/postgres.js';
import { spawnGateway } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const token = {
  billing: 'admin-secret',
  Änn: { secret: 'support-secret', role: 'Support' },
  wall: { secret: 'viewer-secret', role: 'viewer' },
};
const admin = { listen: '127.0.0.1:0', token };
const as = (shop, role) => (line, body) =>
  shop.api(line, body, { authorization: `Bearer ${role}-secret` });

test('each route needs its role, whatever its body', async () => {
  const shop = await startShop(await startUpstream(), { admin });
  const lines = Object.entries(OPENAPI.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map(
      (method) => `${method.toUpperCase()} ${path.replace(/\{\w+\}/g, 'x')}`,
    ),
  );
  const forbiddenTo = async (role) => {
    const answers = await Promise.all(lines.map((line) => as(shop, role)(line)));
    return lines.filter((_, i) => answers[i].error?.code === 'FORBIDDEN');
  };
  const forSupport = [
    'POST /api/keys/reset',
    'POST /api/keys/top-up',
    'POST /api/bans',
    'DELETE /api/bans/x',
  ];
  const changes = lines.filter(
    (line) => !/^GET|lookup|search/.test(line) || line.includes('export'),
  );
  expect(await forbiddenTo('viewer')).toEqual(changes);
  expect(await forbiddenTo('support')).toEqual(
    changes.filter((line) => !forSupport.includes(line)),
  );
  expect(await forbiddenTo('admin')).toEqual([]);
  expect((await as(shop, 'viewer')('GET /api/status')).role).toBe('viewer');
});

test('support bans one caller, and only an admin bans a range or lifts such a ban', async () => {
  const shop = await startShop(await startUpstream(), { admin });
  const ban = (role, ip) => as(shop, role)('POST /api/bans', { ip, for: '1h' });
  for (const ip of ['192.0.2.1', '192.0.2.1/32', '2001:db8::1'])
    expect([ip, (await ban('support', ip)).status]).toEqual([ip, 201]);
  for (const ip of ['0.0.0.0/0', '192.0.2.0/31', '2001:db8::/32', '::ffff:192.0.2.0/120'])
    expect([ip, (await ban('support', ip)).status]).toEqual([ip, 403]);
  const { id } = await ban('admin', '10.0.0.0/8');
  expect((await as(shop, 'support')(`DELETE /api/bans/${id}`)).status).toBe(403);
  expect((await as(shop, 'admin')(`DELETE /api/bans/${id}`)).status).toBe(204);
});

test.each([
  [{ secret: 'hush', role: 'viewer' }, /give a token with a role a name/],
  [{ secret: 'hush', role: 'readonly' }, /give a token with a role a name/],
  [{ secret: 'hush', Roles: 'viewer' }, /give a token with a role a name/],
  [{ secret: 'hush', rights: 'viewer' }, /give a token with a role a name/],
  [{ a: 'hush', b: { secret: 'hush', role: 'viewer' } }, /a and b have one secret/],
  [{ a: { secret: 'hush', role: 'owner' } }, /viewer, support/],
  [{ a: { role: 'viewer' } }, /secret: is required/],
])('the tokens %j are refused', async (written, problem) => {
  const starting = startGateway({
    upstream: 'http://127.0.0.1:1',
    admin: { ...admin, token: written },
  });
  await expect(starting).rejects.toThrow(problem);
});

test("through a supervisor, the audit log has every change with its token's name, and no key", async () => {
  const [redis, postgres] = await Promise.all([startRedis(), startPostgres()].map(forThisTest));
  const settings = {
    admin,
    store: { url: redis.url, timeout: PATIENT },
    database: postgres.url,
    workers: 2,
  };
  const shop = await startShop(await startUpstream(), settings, spawnGateway);
  const [billing, ann] = [as(shop, 'admin'), as(shop, 'support')];
  await billing('PUT /api/consumers/a%2Fb', { tenant: 'acme' });
  const { key } = await billing('POST /api/consumers/a%2Fb/keys');
  await ann('POST /api/keys/top-up', { limit: 'monthly', key, tokens: 1 });
  await ann('POST /api/keys/reset', { limit: 'monthly', key: 'acme' });
  expect((await ann('POST /api/bans', { ip: '10.0.0.0/8', for: '1h' })).status).toBe(403);
  await ann(`DELETE /api/bans/${(await ann('POST /api/bans', { tenant: 'acme', for: '1h' })).id}`);
  await billing('POST /api/import', (await billing('GET /api/export')).text);
  const { changes, text } = await as(shop, 'viewer')('GET /api/audit');
  expect(changes.map(({ by, peer, action }) => `${by} ${peer} ${action}`)).toEqual([
    'billing 127.0.0.1 added a consumer',
    'billing 127.0.0.1 issued a key',
    'Änn 127.0.0.1 topped up a key',
    'Änn 127.0.0.1 reset a key',
    'Änn 127.0.0.1 banned a caller',
    'Änn 127.0.0.1 lifted a ban',
    'billing 127.0.0.1 exported customers',
    'billing 127.0.0.1 imported customers',
  ]);
  expect(text).not.toContain(key);
  const large = await billing('POST /api/import', `not an export\n${'x\n'.repeat(4e6)}`);
  expect(large.error.message).toMatch(/^line 1: is not the start/);
});
