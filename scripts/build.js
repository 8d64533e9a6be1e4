// Installs the locked dependencies if they are not in place, then compiles src/ into dist/.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { embedLua } from './embed-lua.js';

const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));

function run(command, args, options) {
  // To standard error, because `npm pack` prints its result on standard output.
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

function isInstalled() {
  const { dependencies, devDependencies } = readJson('package.json');
  const { packages } = readJson('package-lock.json');
  return Object.keys({ ...dependencies, ...devDependencies }).every((name) => {
    const manifest = `node_modules/${name}/package.json`;
    return (
      existsSync(manifest) &&
      readJson(manifest).version === packages[`node_modules/${name}`]?.version
    );
  });
}

if (!isInstalled()) {
  // The npm that started this script hands its own options down, so these are spelt out.
  const options = ['--include=dev', '--ignore-scripts', '--global=false', '--dry-run=false'];
  run('npm', ['ci', ...options], { shell: process.platform === 'win32' });
}
embedLua();
rmSync('dist', { recursive: true, force: true });
run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', '.']);
run(process.execPath, ['scripts/build-dashboard.js']);
chmodSync('dist/cli/main.js', 0o755);
