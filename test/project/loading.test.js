// Installs the packed package into consumer/, whose tools are locked apart so that a clone stays light.
import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ROOT, readProjectFile } from '../support/files.js';
import { statusesOf } from '../support/http.js';
import { start } from '../support/processes.js';
import { expectOneFileServesBoth } from './behind-gateway.js';
import { env, INSTALL_TIMEOUT, succeed } from './support.js';

const folder = mkdtempSync(join(tmpdir(), 'weirgate-'));
const [source, project] = [join(folder, 'source'), join(folder, 'consumer')];
const fromProject = createRequire(join(project, 'package.json'));
let tarball;

const npm = (cwd, ...args) =>
  promisify(execFile)('npm', args, { cwd, env: { ...process.env, ...env } });
const node = (...args) => succeed(project, process.execPath, ...args);
const tool = (name, ...args) => succeed(project, join(project, 'node_modules/.bin', name), ...args);

const bundle = (entry, options) =>
  fromProject('esbuild').build({
    absWorkingDir: project,
    entryPoints: [entry],
    bundle: true,
    format: 'esm',
    ...options,
  });

beforeAll(async () => {
  // From a copy without `prepare`, which would rebuild dist/ under the other tests.
  const { scripts, ...manifest } = JSON.parse(readProjectFile('package.json'));
  for (const name of ['dist', 'policy.schema.json'])
    cpSync(join(ROOT, name), join(source, name), { recursive: true });
  writeFileSync(join(source, 'package.json'), JSON.stringify(manifest));
  tarball = join(source, (await npm(source, 'pack', '--silent')).stdout.trim());
  cpSync(join(import.meta.dirname, 'consumer'), project, { recursive: true });
  await npm(project, 'install', '--ignore-scripts', tarball);
}, INSTALL_TIMEOUT);

afterAll(() => rmSync(folder, { recursive: true, force: true }));

test('publint finds nothing', async () => {
  expect(await tool('publint', 'run', '--strict', tarball)).toContain('All good!');
});

test('attw finds nothing', { timeout: INSTALL_TIMEOUT }, () => tool('attw', tarball));

test('import and require give the same classes', () => node('both-forms.mjs'));

test('an Express app in CommonJS runs under default Jest', () => tool('jest'));

test('Vitest runs it with fake timers', () =>
  node(join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--config', 'vitest.config.mjs'));

test('a Fastify app has settings on its routes', async () => {
  const [ok, refused] = ['200 ok', '429 RATE_LIMIT_EXCEEDED'];
  expect(JSON.parse(await node('fastify.mjs'))).toEqual({
    '/': [ok, refused, refused],
    '/search': [ok, ok, refused],
    '/health': [ok, ok, ok],
  });
});

test('axios retries through the client', async () => {
  expect(await node('axios.mjs')).toBe('call 2');
});

test('NestJS apps compile to CommonJS, and run', { timeout: INSTALL_TIMEOUT }, async () => {
  await tool('tsc', '-p', 'nest');
  expect(await node('nest/main.js')).toBe('200 429 200');
  expect(JSON.parse(await node('nest/graphql.js'))).toMatchObject({
    health: [200, 200],
    status: 200,
    retryAfter: expect.stringMatching(/^\d+$/),
    body: {
      data: { a: 'hello', b: null, c: 'found', d: 'found' },
      errors: [{ path: ['b'], extensions: { code: 'RATE_LIMIT_EXCEEDED', status: 429 } }],
    },
  });
});

test('the types of both forms fit each other', { timeout: INSTALL_TIMEOUT }, () =>
  node(join(ROOT, 'node_modules/typescript/bin/tsc'), '-p', 'types'),
);

test.each([
  // yaml requires Node's own modules, which esbuild cannot do inside an ES module.
  ['esm', join(project, 'bundled.mjs'), ['yaml']],
  ['cjs', join(folder, 'bundled.cjs'), []],
])(
  'a middleware and a policy file run when bundled for Node as %s',
  async (format, outfile, external) => {
    await bundle('server.mjs', { platform: 'node', format, outfile, external });
    expect(await node(outfile)).toBe('200 429');
  },
);

test('an Express app runs behind the gateway, on one file and one Redis', () =>
  expectOneFileServesBoth(project));

test('bundled web handlers run in workerd', async () => {
  await bundle('worker/worker.mjs', { platform: 'browser', outfile: 'worker/bundle.js' });
  const args = ['serve', 'worker/config.capnp', '--control-fd=1'];
  const workerd = start(fromProject('workerd').default, args, { cwd: project });
  await expect.poll(() => !workerd.running || workerd.lines.length > 0).toBe(true);
  expect(workerd.stderr).toBe('');
  const url = `http://127.0.0.1:${JSON.parse(workerd.lines[0]).port}`;
  const statuses = await statusesOf(url, '/web', '/web', '/hono', '/hono', '/client');
  expect(statuses, workerd.stderr).toEqual([200, 429, 200, 429, 200]);
});

test('a page that uses the client gets little else', async () => {
  const options = { platform: 'browser', minify: true, write: false };
  const { outputFiles } = await bundle('weirgate/client', options);
  expect(outputFiles[0].contents.length).toBeLessThan(55_000);
});
