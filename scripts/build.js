// Installs the locked dependencies if they are not in place, then compiles src/ into dist/.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { embedLua } from './embed-lua.js';
import { NEEDED_TO_BUILD, readJson } from './manifest.js';

function run(command, args, options) {
  // To standard error, because `npm pack` prints its result on standard output.
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

function isInstalled() {
  const { packages } = readJson('package-lock.json');
  return NEEDED_TO_BUILD.every((name) => {
    const manifest = `node_modules/${name}/package.json`;
    return (
      existsSync(manifest) &&
      readJson(manifest).version === packages[`node_modules/${name}`]?.version
    );
  });
}

if (!isInstalled()) {
  // The npm that started this script hands its own options down, so these are spelt out.
  const options = [
    '--include=dev',
    '--include=optional',
    '--ignore-scripts',
    '--global=false',
    '--dry-run=false',
  ];
  run('npm', ['ci', ...options], { shell: process.platform === 'win32' });
}
embedLua();
rmSync('dist', { recursive: true, force: true });
run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', '.']);
run(process.execPath, ['scripts/build-dashboard.js']);
run(process.execPath, ['scripts/bundle.js']);
chmodSync('dist/cli/main.js', 0o755);
