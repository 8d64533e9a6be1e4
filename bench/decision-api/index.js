// The decision API beside the Envoy service's /json, each with one fixed window for 100,000 keys on Redis.
import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startRedis } from '../../test/support/redis-servers.js';
import { environmentOf } from '../envoy/index.js';
import { cpuSecondsOf } from '../lib/cpu.js';
import { benchFile, freePort, startServer, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';
import { load } from '../lib/wrk.js';
import { PINNED } from '../redis/index.js';

const KEYS = 100_000;
const LOAD_SECONDS = Number(process.env.LOAD_SECONDS ?? 8);
const WEIRGATE = [process.execPath, benchFile('../dist/cli/main.js')];
const [DECISION_API, ENVOY_JSON] = ['the decision API', "the Envoy service's /json"];

const CONTESTANTS = {
  [DECISION_API]: {
    path: '/v1/consume',
    body: '{"keys":{"edge":"user-%d"}}',
    async command(folder, port, redis) {
      const policy = {
        decisionApi: port,
        // The Envoy service counts its metrics too.
        admin: `127.0.0.1:${await freePort()}`,
        store: redis.url,
        state: 'none',
        limits: { edge: { rate: '1000000000/h', algorithm: 'fixed-window', by: 'tenant' } },
      };
      writeFileSync(join(folder, 'policy.yaml'), JSON.stringify(policy));
      return [...WEIRGATE, 'serve', join(folder, 'policy.yaml')];
    },
  },
  [ENVOY_JSON]: {
    path: '/json',
    body: '{"domain":"edge","descriptors":[{"entries":[{"key":"user","value":"user-%d"}]}]}',
    command(folder, port, redis) {
      const descriptors = [{ key: 'user', rate_limit: { unit: 'hour', requests_per_unit: 1e9 } }];
      mkdirSync(join(folder, 'ratelimit/config'), { recursive: true });
      writeFileSync(
        join(folder, 'ratelimit/config/rules.yaml'),
        JSON.stringify({ domain: 'edge', descriptors }),
      );
      return ['env', ...environmentOf(folder, redis, { PORT: port }), ...WEIRGATE, 'envoy'];
    },
  },
};

const scriptFor = (body) => `
local requests = {}
function init()
  for i = 1, ${KEYS} do
    requests[i] = wrk.format('POST', nil, { ['content-type'] = 'application/json' }, string.format('${body}', i))
  end
end
function request() return requests[math.random(${KEYS})] end
`;

async function measure(name, redis) {
  const { path, body, command } = CONTESTANTS[name];
  const [folder, port] = [scratchFolder(), await freePort()];
  const script = join(folder, 'requests.lua');
  writeFileSync(script, scriptFor(body));
  await redis.admin.flushall();
  const { pid, stop } = await startServer(TESTED, port, ...(await command(folder, port, redis)));
  const drive = () => load(`http://127.0.0.1:${port}${path}`, LOAD_SECONDS, true, { script });
  await drive();
  const cpuBefore = cpuSecondsOf(pid);
  const perSecond = await drive();
  const cpuUs = ((cpuSecondsOf(pid) - cpuBefore) * 1e6) / (perSecond * LOAD_SECONDS);
  await stop();
  // A decision that was made without Redis is a 200 too.
  assert.ok((await redis.admin.dbsize()) > Math.min(KEYS, perSecond * LOAD_SECONDS) / 2);
  return { perSecond, cpuUs };
}

export async function run() {
  const redis = await startRedis([], PINNED);
  const results = await interleave(Object.keys(CONTESTANTS), (name) => measure(name, redis));
  await redis.stop();
  table(
    `Decisions as JSON over HTTP, on one core and Redis, with ${KEYS.toLocaleString('en-US')} keys`,
    ['', 'Requests a second', 'CPU for each, µs'],
    Object.entries(results).map(([name, { perSecond, cpuUs }]) => [name, perSecond, cpuUs]),
  );
  const ratio = results[DECISION_API].perSecond / results[ENVOY_JSON].perSecond;
  target(`requests, × ${ENVOY_JSON}`, ratio, { atLeast: 1.35 });
}
