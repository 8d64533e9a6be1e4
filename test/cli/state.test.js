import { execFileSync, spawnSync } from 'node:child_process';
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { Agent } from 'node:http';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { databaseIn } from '../stores/disk/support.js';
import { startNode } from '../support/admin.js';
import { startShop } from '../support/customers.js';
import { policyFile, tempFolder } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import {
  CLI,
  run,
  serve,
  spawnGateway,
  start,
  weirgate,
  whenListening,
} from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const monthly = { client: { rate: '100/30d' } };
const quick = { client: { rate: '100/s' } };
const isLinux = process.platform === 'linux';

const policyWith = async (settings) =>
  policyFile(policyText({ upstream: (await startUpstream()).url, limits: monthly, ...settings }));
const beside = (file, name = 'policy.state') => join(dirname(file), name);
const spendOne = async ({ url }) => Number((await call(url)).headers['x-ratelimit-remaining']);
const folderOf = (gateway) => gateway.logs(/^keeping usage/)[0]?.state;

function stop(gateway, signal = 'SIGTERM') {
  gateway.child.kill(signal);
  return gateway.exit;
}

/** The command line for `serve`, bound by file modes even when the tests run as root. */
function unprivileged(...args) {
  const command = [CLI, 'serve', ...args];
  if (process.getuid() !== 0) return [process.execPath, command];
  return ['setpriv', ['--bounding-set=-all', '--inh-caps=-all', process.execPath, ...command]];
}

async function whileReadOnly(path, work) {
  const { mode } = statSync(path);
  chmodSync(path, mode & 0o555);
  await work().finally(() => chmodSync(path, mode));
}

test('a spent monthly limit stays spent after a restart', async () => {
  const limits = { client: { rate: '100/month', algorithm: 'fixed-window' } };
  const file = await policyWith({ limits });
  const first = await serve([file]);
  expect(await statusesOf(first.url, ...Array(100).fill('/'))).toEqual(Array(100).fill(200));
  expect(await stop(first)).toBe(0);
  const second = await serve([file]);
  expect((await call(second.url)).status).toBe(429);
  expect(second.logs(/^keeping usage/)).toMatchObject([{ state: beside(file), keys: 1 }]);
});

describe('the folder', () => {
  test('is named by the flag, or else the environment, or else the file', async () => {
    const [file, cwd] = [await policyWith({ state: 'of-file' }), tempFolder()];
    const env = { WEIRGATE_STATE: 'of-env' };
    const gateways = await Promise.all([
      serve([file, '--state', 'of-flag'], { cwd, env }),
      serve([file], { cwd, env }),
      serve([file], { cwd, env: { WEIRGATE_STATE: '' } }),
      serve([file, '--state', 'none'], { cwd, env }),
      serve([file], { cwd, env: { WEIRGATE_STATE: 'none' } }),
    ]);
    const named = [join(cwd, 'of-flag'), join(cwd, 'of-env'), beside(file, 'of-file')];
    expect(gateways.map(folderOf)).toEqual([...named, undefined, undefined]);
    expect(readdirSync(cwd).sort()).toEqual(['of-env', 'of-flag']);
  });

  test('is in the working folder with flags alone', async () => {
    const cwd = tempFolder();
    const flags = ['--upstream', 'http://127.0.0.1:1', '--listen', '127.0.0.1:0', '--rate', '1/h'];
    expect(folderOf(await serve(flags, { cwd }))).toBe(join(cwd, 'weirgate.state'));
  });

  test("is in the user's state directory if the default is read-only, and stays there", async () => {
    const file = await policyWith();
    const env = { HOME: tempFolder(), XDG_STATE_HOME: '' };
    await whileReadOnly(dirname(file), async () => {
      const gateway = await whenListening(start(...unprivileged(file), { env }));
      expect(dirname(folderOf(gateway))).toBe(join(env.HOME, '.local/state/weirgate'));
      await spendOne(gateway);
      await stop(gateway);
    });
    expect(await spendOne(await serve([file], { env }))).toBe(98);
  });

  test('is made by the reload that adds the first slow limit, and cannot be moved by one', async () => {
    const node = await startNode({ limits: quick }, spawnGateway);
    expect(existsSync(beside(node.file))).toBe(false);
    await node.reload({ limits: monthly, state: 'elsewhere' });
    await expect.poll(() => node.logs(/need a restart/)).toMatchObject([{ settings: ['state'] }]);
    await node.send(3);
    await stop(node);
    expect(await spendOne(await serve([node.file, '--state', beside(node.file)]))).toBe(96);
  });

  test('refuses such a reload if it is damaged, until it is moved away', async () => {
    const state = tempFolder();
    const node = await startNode({ limits: quick, state }, spawnGateway);
    writeFileSync(databaseIn(state), 'garbage');
    await node.reload({ limits: monthly });
    expect(node.logs(/has errors/)[0].problems[0]).toMatch(/^state: .* is damaged/);
    expect(folderOf(node)).toBeUndefined();
    renameSync(databaseIn(state), join(state, 'old'));
    await node.reload({ limits: { client: { rate: '7/30d' } } });
    expect([await spendOne(node), folderOf(node)]).toEqual([6, state]);
  });
});

describe('the start stops when the folder', () => {
  const expectRefusal = (result, pattern) =>
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(pattern) });

  test('is in use, but not once its holder has been killed', async () => {
    const file = await policyWith();
    const holder = await serve([file]);
    for (let i = 0; i < 2; i++)
      expectRefusal(await weirgate(['serve', file]), /^state: .* is in use by another process/);
    await stop(holder, 'SIGKILL');
    expect(folderOf(await serve([file]))).toBe(beside(file));
  });

  const AS_PID_1 = ['--map-root-user', '--pid', '--kill-child'];
  const hasNamespaces = spawnSync('unshare', [...AS_PID_1, 'true']).status === 0;

  test.runIf(hasNamespaces)('is in use, where every process is pid 1', async () => {
    const file = await policyWith();
    const command = ['unshare', [...AS_PID_1, process.execPath, CLI, 'serve', file]];
    const holder = await whenListening(start(...command));
    expect(holder.logs()[0].pid).toBe(1);
    expectRefusal(await run(...command), /^state: .* is in use/);
    expectRefusal(await weirgate(['serve', file]), /^state: .* is in use/);
    await stop(holder, 'SIGKILL');
    expect(folderOf(await whenListening(start(...command)))).toBe(beside(file));
  });

  test('is damaged', async () => {
    const state = tempFolder({ 'state.mdb': 'garbage'.repeat(9000) });
    expectRefusal(await weirgate(['serve', await policyWith({ state })]), /^state: .* is damaged/);
  });

  test('is a file', async () => {
    const file = await policyWith({ state: 'policy.yaml' });
    expectRefusal(await weirgate(['serve', file]), /^state: .* cannot be written/);
  });

  test.each(['.', 'state.mdb', 'owner-lock'])('has a read-only %s', async (name) => {
    const file = await policyWith();
    await stop(await serve([file]));
    await whileReadOnly(join(beside(file), name), async () =>
      expectRefusal(await run(...unprivileged(file)), /^state: .* cannot be written \(EACCES/),
    );
  });
});

test.each([
  ['reset', {}, 99],
  ['top-up', { tokens: 4 }, 93],
])('a %s is on disk before its answer', async (action, body, remaining) => {
  const node = await startNode({ limits: monthly }, spawnGateway);
  await node.send(10);
  const answer = await node.post(action, { limit: 'client', key: '127.0.0.1', ...body });
  await stop(node, 'SIGKILL');
  expect(answer.status).toBe(200);
  // Nothing else could tell a saved reset from usage that was never saved.
  expect(readFileSync(databaseIn(beside(node.file)), 'latin1')).toContain('127.0.0.1');
  expect(await spendOne(await serve([node.file]))).toBe(remaining);
});

test.runIf(isLinux)(
  'a full disk is logged, limiting goes on, and the usage is saved later',
  async () => {
    const node = await startNode({ limits: monthly }, spawnGateway);
    const limitFiles = (bytes) =>
      execFileSync('prlimit', [`--pid=${node.child.pid}`, `--fsize=${bytes}:`]);
    limitFiles(0);
    await node.send(60);
    await expect.poll(() => node.logs(/^cannot save/).length).toBe(1);
    expect((await call(node.admin, '/metrics')).text).toMatch(
      /^weirgate_state_write_failures_total [1-9]/m,
    );
    expect((await node.send(41)).slice(-2)).toEqual([200, 429]);
    expect((await node.post('reset', { limit: 'client', key: '10.0.0.1' })).status).toBe(503);

    limitFiles('unlimited');
    await expect.poll(() => node.logs(/^saving usage again/).length).toBe(1);
    expect(node.logs(/^cannot save/)).toHaveLength(1);
    await stop(node, 'SIGKILL');
    expect((await call((await serve([node.file])).url)).status).toBe(429);
  },
);

test.runIf(isLinux)(
  'on a full disk, a change gets a 503 with its cause, and is not made',
  async () => {
    const shop = await startShop(await startUpstream(), {}, spawnGateway);
    const { key, id } = await shop.signUp('ann');
    const limitFiles = (bytes) =>
      execFileSync('prlimit', [`--pid=${shop.child.pid}`, `--fsize=${bytes}:`]);
    const revoke = () => shop.api(`DELETE /api/consumers/ann/keys/${id}`);
    limitFiles(0);
    for (const { status, error } of [
      await revoke(),
      await shop.api('POST /api/bans', { tenant: 'ann', for: '1h' }),
    ])
      expect([status, error.message]).toEqual([
        503,
        expect.stringMatching(/^The state folder cannot be written \(.+\)/),
      ]);
    expect((await call(shop.admin, '/metrics')).text).toMatch(
      /^weirgate_state_write_failures_total [1-9]/m,
    );
    expect(await shop.statusFor(key)).toBe(200);
    limitFiles('unlimited');
    expect([(await revoke()).status, await shop.statusFor(key)]).toEqual([204, 401]);
  },
);

test.runIf(isLinux)('a stop that cannot save says so', async () => {
  const gateway = await serve([await policyWith()]);
  execFileSync('prlimit', [`--pid=${gateway.child.pid}`, '--fsize=0:']);
  await spendOne(gateway);
  expect(await stop(gateway)).toBe(1);
  expect(gateway.stderr).toMatch(/^state: the latest usage could not be saved/m);
});

test('with Redis, nodes share a folder, and start whatever is in it', async () => {
  const redis = await forThisTest(startRedis());
  const state = tempFolder({ 'state.mdb': 'garbage' });
  writeFileSync(join(state, 'fleet.json'), 'garbage');
  const file = await policyWith({
    store: { url: `redis://${redis.address}`, timeout: '20s' },
    state,
  });
  const nodes = [await serve([file]), await serve([file])];
  expect([await spendOne(nodes[0]), await spendOne(nodes[1])]).toEqual([99, 98]);
  expect(nodes[0].logs(/^cannot remember/)).toHaveLength(1);
  expect(readFileSync(join(state, 'state.mdb'), 'utf8')).toBe('garbage');
});

test('long keys do not fill a small heap', { timeout: 240_000 }, async () => {
  // Kept whole, these 77,000 keys of 1,000 characters would need more than the heap.
  const [count, names] = [11_000, [...'abcdefg']];
  const match = { path: names.map((name) => `/:${name}`).join('') };
  const limits = Object.fromEntries(
    names.map((name) => [name, { rate: '1/day', by: `param:${name}`, match }]),
  );
  const upstream = await startUpstream();
  const gateway = await spawnGateway(
    { upstream: upstream.url, limits },
    { env: { NODE_OPTIONS: '--max-old-space-size=80' } },
  );
  const agent = new Agent({ keepAlive: true });
  onTestFinished(() => agent.destroy());
  const pathOf = (n) => names.map((name) => `/${`${n}`.padStart(1000, name)}`).join('');
  const statusOf = async (n) => (await call(gateway.url, pathOf(n), { agent })).status;
  let [sent, allowed] = [0, 0];
  const caller = async () => {
    while (sent < count) if ((await statusOf(sent++)) === 200) allowed++;
  };
  await Promise.all(Array.from({ length: 16 }, caller));
  expect([allowed, await statusOf(0), gateway.stderr]).toEqual([count, 429, '']);
});
