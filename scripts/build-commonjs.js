// Makes dist/cjs/ from the ES modules that tsc wrote, for loaders that cannot require those, such as Jest.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';
import { writeDeclarations } from './declarations.js';
import { ENTRY_POINTS, isDeclared } from './manifest.js';

/** These are published only as ES modules, so this build needs its own copy. Each has its licence file. */
const BUNDLED = { jose: 'LICENSE.md' };

const isBundled = (specifier) =>
  Object.keys(BUNDLED).some((name) => `${specifier}/`.startsWith(`${name}/`));

await build({
  input: Object.fromEntries(ENTRY_POINTS.map((name) => [name, `dist/${name}.js`])),
  external: (specifier) => isDeclared(specifier) && !isBundled(specifier),
  platform: 'node',
  tsconfig: false,
  // A module that is not found would be left as an import that fails for users.
  onLog: (level, log, report) => report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log),
  output: {
    format: 'cjs',
    dir: 'dist/cjs',
    // Entry points share chunks, so that each class exists once.
    chunkFileNames: 'chunks/[name].js',
    // Jest cannot run import().
    dynamicImportInCjs: false,
    comments: { jsdoc: false },
  },
});

const licences = Object.entries(BUNDLED).map(
  ([name, file]) => `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, 'utf8')}`,
);
writeFileSync('dist/cjs/LICENSES.txt', licences.join('\n'));
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');
writeDeclarations();
