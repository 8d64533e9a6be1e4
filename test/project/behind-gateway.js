import { join } from 'node:path';
import { expect } from 'vitest';
import { policyFile } from '../support/files.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { statusesOf } from '../support/http.js';
import { start, whenListening } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

/** Runs the installed command in front of an Express app, on one file and one Redis. */
export async function expectOneFileServesBoth(project) {
  const redis = await forThisTest(startRedis());
  const file = policyFile(`listen: 127.0.0.1:0
upstream: \${APP_URL}
store: { url: "${redis.url}", timeout: ${PATIENT} }
limits:
  client: { rate: 6/day }
  user: { at: app, rate: 2/day, by: consumer, match: { path: /api } }
  email: { at: app, rate: 1/day, by: body:email, match: { path: /reset } }`);
  const app = start(process.execPath, ['behind-gateway.mjs', file], { cwd: project });
  await expect.poll(() => !app.running || app.lines.length > 0).toBe(true);
  expect(app.stderr).toBe('');
  const env = { APP_URL: `http://127.0.0.1:${app.lines[0]}` };
  const command = join(project, 'node_modules/.bin/weirgate');
  const { url } = await whenListening(start(command, ['serve', file], { env }));

  const as = (user) => ({ path: '/api', headers: { 'x-user': user } });
  const reset = {
    path: '/reset',
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"email":"ann@example.com"}',
  };
  const byUser = await statusesOf(url, as('ann'), as('ann'), as('ann'), as('bob'));
  expect(byUser).toEqual([200, 200, 429, 200]);
  expect(await statusesOf(url, reset, reset), 'by e-mail address').toEqual([200, 429]);
  expect(await statusesOf(url, '/'), "the gateway's seventh").toEqual([429]);
}
