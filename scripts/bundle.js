// Joins the modules that tsc wrote into the library's two builds, and the command. The separate
// modules stay in dist/ for tests and benchmarks, and are not packed.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';
import { writeDeclarations } from './declarations.js';
import { ENTRY_POINTS, isDeclared } from './manifest.js';

/** These are published only as ES modules, so the CommonJS build needs its own copy. Each has its licence file. */
const BUNDLED = { jose: 'LICENSE.md' };

const isBundled = (specifier) =>
  Object.keys(BUNDLED).some((name) => `${specifier}/`.startsWith(`${name}/`));

const common = {
  input: Object.fromEntries(ENTRY_POINTS.map((name) => [name, `dist/${name}.js`])),
  tsconfig: false,
  // A module that is not found would be left as an import that fails for users.
  onLog: (level, log, report) => report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log),
};
// Entry points share chunks, so that each class exists once.
const output = { chunkFileNames: 'chunks/[name].js', comments: { jsdoc: false } };

// Joining our own modules makes a decision in memory about 8% quicker. No package is built in.
await build({
  ...common,
  external: (specifier) => isDeclared(specifier) || specifier === '#sha256',
  platform: 'neutral',
  output: { ...output, format: 'esm', dir: 'dist/esm' },
});

await build({
  ...common,
  external: (specifier) => isDeclared(specifier) && !isBundled(specifier),
  platform: 'node',
  // Jest cannot run import().
  output: { ...output, format: 'cjs', dir: 'dist/cjs', dynamicImportInCjs: false },
});

// Last, since it takes the place of its own entry module. Every chunk is two folders deep, as the
// modules are that find files from import.meta.url.
await build({
  ...common,
  input: { 'cli/main': 'dist/cli/main.js', 'command/examine': 'dist/stores/disk/examine.js' },
  external: isDeclared,
  platform: 'node',
  output: { ...output, format: 'esm', dir: 'dist', chunkFileNames: 'command/[name].js' },
});

const licences = Object.entries(BUNDLED).map(
  ([name, file]) => `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`,
);
writeFileSync('dist/cjs/LICENSES.txt', licences.join('\n'));
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');
writeDeclarations();
