// A gateway with customers, as the benchmarks start and fill it.
import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { until } from '../../test/support/redis-servers.js';
import { startWeirgate } from '../gateway/servers.js';
import { freePort } from '../lib/processes.js';
import { scratchFile, scratchFolder } from '../lib/scratch.js';

const PER_IMPORT = 100_000;
const limits = {
  quota: { rate: '1000000/s', by: 'tenant', plans: { pro: { rate: '2000000/s' } } },
};
export const keyOf = (i) => `key-${`${i}`.padStart(7, '0')}`;

/** Resolves once the node is ready. */
export async function start(upstream, settings, state = scratchFolder()) {
  const admin = `127.0.0.1:${await freePort()}`;
  const policy = scratchFile(
    JSON.stringify({ unknownCallers: 'refuse', admin, limits, ...settings }),
  );
  const startedAt = performance.now();
  const server = await startWeirgate(upstream.port, policy, '--state', state);
  if (!('admin' in (settings ?? {})))
    await until(async () => (await fetch(`http://${admin}/readyz`)).ok, 'the node');
  const api = async (method, path, body) => {
    const response = await fetch(`http://${admin}/api/${path}`, {
      method,
      body,
      headers: { 'content-type': 'application/json' },
    });
    assert.ok(response.ok, `${method} ${path}: ${response.status}`);
    return response.status === 204 ? undefined : response.json();
  };
  const url = `http://127.0.0.1:${server.port}/`;
  const send = async (key) => {
    const response = await fetch(url, { headers: { 'x-api-key': key } });
    await response.text();
    return response;
  };
  return {
    ...server,
    admin: `http://${admin}`,
    state,
    api,
    url,
    send,
    startS: (performance.now() - startedAt) / 1000,
  };
}

/** Each consumer has one key. `tenantAt` gives the record of a tenant by its number. */
export async function fill({ api }, count, perTenant = 4, tenantAt = () => ({})) {
  for (let from = 1; from <= count; from += PER_IMPORT) {
    const lines = [{ type: 'weirgate-export', format: 1 }];
    const add = (type, id, value) => lines.push({ type, id, version: 1, value });
    for (let i = from; i < Math.min(count + 1, from + PER_IMPORT); i++) {
      const tenant = `tenant-${Math.floor((i - 1) / perTenant)}`;
      if ((i - 1) % perTenant === 0) add('tenant', tenant, tenantAt(i));
      add('consumer', `consumer-${i}`, { tenant });
      add('key', hash('sha256', keyOf(i)), { consumer: `consumer-${i}`, createdAt: 1 });
    }
    await api(
      'POST',
      'import',
      [...lines, { type: 'end' }].map((line) => JSON.stringify(line)).join('\n'),
    );
  }
}

/** The memory that is its own, and not a file's pages. */
export const mebibytesOf = ({ pid }) =>
  /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024;
