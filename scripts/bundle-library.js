// Makes the library's two builds from the modules that tsc wrote: dist/esm/, and dist/cjs/ for loaders such as Jest.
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

const licences = Object.entries(BUNDLED).map(
  ([name, file]) => `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`,
);
writeFileSync('dist/cjs/LICENSES.txt', licences.join('\n'));
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');
writeDeclarations();
