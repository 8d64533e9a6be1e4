// Installs the locked dependencies if they are not in place, then compiles src/ into dist/.
import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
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

const compile = (project) =>
  run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', project]);

function buildDashboard() {
  const [source, target] = ['src/admin/dashboard', 'dist/admin/dashboard'];
  compile(source);
  for (const name of readdirSync(source).filter((name) => /\.(html|css|svg)$/.test(name))) {
    copyFileSync(`${source}/${name}`, `${target}/${name}`);
  }
  // uPlot's minified files leave out its licence, which must go with every copy.
  const uplot = (file) => readFileSync(`node_modules/uplot/${file}`, 'utf8');
  const banner = `/*! uPlot\n\n${uplot('LICENSE').trim()}\n*/\n`;
  writeFileSync(`${target}/uplot.js`, banner + uplot('dist/uPlot.iife.min.js'));
  writeFileSync(`${target}/uplot.css`, banner + uplot('dist/uPlot.min.css'));
}

if (!isInstalled()) {
  // The npm that started this script hands its own options down, so these are spelt out.
  const options = ['--include=dev', '--ignore-scripts', '--global=false', '--dry-run=false'];
  run('npm', ['ci', ...options], { shell: process.platform === 'win32' });
}
embedLua();
rmSync('dist', { recursive: true, force: true });
compile('.');
buildDashboard();
chmodSync('dist/cli/main.js', 0o755);
