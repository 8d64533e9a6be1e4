import { cpSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { examples } from '../support/docs.js';
import { policyFile, ROOT, readProjectFile, tempFolder } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { run, start, whenListening } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';
import { env, INSTALL_TIMEOUT, succeed } from './support.js';

const TSC = join(ROOT, 'node_modules/typescript/bin/tsc');
const COMMAND_FOLDERS = ['admin', 'cli', 'command'];
const IMPORTED_PACKAGE = /(?<=(?:\} from |^import .*|import\()')(?:@[\w-]+\/)?\w[\w.-]*(?=['/])/gm;

/** The working tree as a new clone would have it: nothing installed, and nothing built. */
async function freshClone() {
  const folder = tempFolder();
  const filter = (path) => !['node_modules', 'dist', '.git'].includes(basename(path));
  cpSync(ROOT, folder, { recursive: true, filter });
  const identity = [
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    '-c',
    'commit.gpgsign=false',
  ];
  await succeed(folder, 'git', 'init', '-q');
  await succeed(folder, 'git', 'add', '.');
  await succeed(folder, 'git', ...identity, 'commit', '-qm', 'test');
  await succeed(folder, 'git', 'clean', '-qfdx');
  return folder;
}

async function projectWith(dependency) {
  const project = tempFolder({ 'package.json': '{ "type": "module" }' });
  await succeed(project, 'npm', 'install', dependency);
  return project;
}

async function expectCommandWorks(project) {
  const upstream = await startUpstream();
  const flags = ['--upstream', upstream.url, '--rate', '1/h', '--listen', '127.0.0.1:0'];
  const command = [join(project, 'node_modules/.bin/weirgate'), ['serve', ...flags]];
  for (const statuses of [
    [200, 429],
    [429, 429],
  ]) {
    const { url, child, exit } = await whenListening(start(...command, { cwd: project }));
    expect(await statusesOf(url, '/', '/')).toEqual(statuses);
    child.kill();
    await exit;
  }
}

/** The parts that are loaded late, or that find their files at run time. */
async function expectEveryPartIsPacked(project) {
  const command = join(project, 'node_modules/.bin/weirgate');
  const upstream = await startUpstream();
  const file = policyFile(policyText({ upstream: upstream.url, admin: '127.0.0.1:0' }));
  const gateway = await whenListening(start(command, ['serve', file]));
  const [{ admin }] = gateway.logs(/^listening/);
  expect((await call(admin)).text).toContain('<title>Weirgate</title>');
  const nginx = 'http { server { listen 80; location / { proxy_pass http://127.0.0.1:3000; } } }';
  const folder = tempFolder({ 'nginx.conf': nginx });
  const imported = await run(command, ['import', 'nginx', 'nginx.conf'], { cwd: folder });
  expect(imported.stdout).toContain('127.0.0.1:3000');
  expect(await succeed(project, command, '--version')).toMatch(/^\d+\.\d+\.\d+/);
}

/** Compiles the docs' examples strictly against the installed types, and runs them. */
async function expectExamplesWork(project) {
  const programs = examples('ts');
  expect(programs.length).toBeGreaterThan(3);
  const redis = await forThisTest(startRedis());
  for (const { name, code } of programs) {
    const checked = code
      .replaceAll('127.0.0.1:6379', redis.address)
      .replace(/^(.*); \/\/ => (.*)$/gm, 'same($1, $2);');
    const same = `function same<T>(actual: T, expected: T) {
      if (actual !== expected) throw new Error([actual, 'is not', expected].join(' '));
    }`;
    writeFileSync(join(project, `${name}.ts`), `${checked}\n${same}`);
  }
  const options = ['--strict', '--module', 'nodenext', '--target', 'es2022'];
  await succeed(
    project,
    process.execPath,
    TSC,
    ...options,
    ...programs.map(({ name }) => `${name}.ts`),
  );
  for (const { name } of programs) await succeed(project, process.execPath, `${name}.js`);
}

test('npm start in a fresh clone survives a flood, and prints a curl line that earns a 429 and the dashboard’s address', {
  timeout: INSTALL_TIMEOUT,
}, async () => {
  const demo = start('npm', ['start'], {
    cwd: await freshClone(),
    env: { ...env, PORT: '0', ADMIN_PORT: '0' },
  });
  const curlLine = () => demo.lines.find((line) => line.includes('curl '));
  await expect.poll(() => !demo.running || curlLine(), { timeout: INSTALL_TIMEOUT }).toBeTruthy();
  expect(curlLine(), demo.stderr).toBeDefined();
  const output = await succeed(ROOT, 'sh', '-c', `no_proxy=127.0.0.1 ${curlLine()}`);
  expect(output.match(/(?<=^HTTP\/1.1 )\d+/gm)).toEqual(['200', '200', '200', '200', '200', '429']);

  expect(demo.lines.join('\n')).toContain('first requests got 200, 200, 200, 429');
  const [dashboard] = demo.lines.join('\n').match(/(?<=dashboard: )\S+/);
  expect((await call(dashboard)).text).toContain('<title>Weirgate</title>');
  expect((await call(dashboard, '/api/status')).json().limits).toMatchObject([
    { name: 'client', allowed: 5, refused: 1 },
    { name: 'daily', allowed: 3, refused: 1 },
    { name: 'backend' },
  ]);
  expect(demo.lines.join('\n')).toMatch(/Flood, with Weirgate +([1-9]\d*) of \1 served/);
});

// npm builds and packs a git dependency as it would for a registry, so this covers both.
test('the package works as a git dependency, and its library and client load nothing of the command’s', {
  timeout: INSTALL_TIMEOUT,
}, async () => {
  const project = await projectWith(`git+${pathToFileURL(await freshClone())}`);
  await expectCommandWorks(project);
  await expectEveryPartIsPacked(project);
  await expectExamplesWork(project);

  const modules = join(project, 'node_modules');
  const library = ['weirgate', 'weirgate/client'].map((name) => `import '${name}';`).join('');
  const serve = 'serve --upstream http://127.0.0.1:3000 --rate 1/h --listen 127.0.0.1:0'.split(' ');
  rmSync(join(modules, 'lmdb'), { recursive: true });
  const { stderr } = await run(join(modules, '.bin/weirgate'), serve);
  expect(stderr).toMatch(/^state: .* needs the package lmdb/);

  // The library still loads once every other package, and the command's own code, are gone.
  for (const name of readdirSync(modules).filter((name) => name !== 'weirgate'))
    rmSync(join(modules, name), { recursive: true });
  for (const name of COMMAND_FOLDERS)
    rmSync(join(modules, 'weirgate/dist', name), { recursive: true });
  await succeed(project, process.execPath, '--input-type=module', '-e', library);
});

test('the dependencies are exactly the packages that the built modules import', () => {
  const { dependencies, optionalDependencies, peerDependencies } = JSON.parse(
    readProjectFile('package.json'),
  );
  const imported = globSync('dist/**/*.js', {
    cwd: ROOT,
    ignore: ['dist/{cjs,admin/dashboard}/**'],
  })
    .flatMap((file) => readProjectFile(file).match(IMPORTED_PACKAGE) ?? [])
    .filter((name) => !(name in peerDependencies));
  expect(new Set(imported)).toEqual(
    new Set(Object.keys({ ...dependencies, ...optionalDependencies })),
  );
});
