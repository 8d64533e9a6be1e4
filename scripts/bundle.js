// Bundles what tsc wrote to dist/. Its other modules stay, for tests and benchmarks, but are not packed.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { rolldown } from 'rolldown';
import { writeDeclarations } from './declarations.js';
import { licencesOf } from './licences.js';
import { ENTRY_POINTS, isExternal } from './manifest.js';

function onLog(level, log, report) {
  // A module that is not found would be left as an import that fails for users.
  report(log.code === 'UNRESOLVED_IMPORT' ? 'error' : level, log);
}

async function chunksOf(options, ...outputs) {
  const bundle = await rolldown({ external: isExternal, onLog, tsconfig: false, ...options });
  const chunks = [];
  for (const output of outputs) {
    const generated = await bundle.generate({ comments: { jsdoc: false }, ...output });
    chunks.push(...generated.output);
  }
  await bundle.close();
  return chunks;
}

// Entry points share chunks, so that each class exists once. Nothing is added that needs Node.
const library = await chunksOf(
  {
    input: Object.fromEntries(ENTRY_POINTS.map((name) => [name, `dist/${name}.js`])),
    platform: 'neutral',
    resolve: { mainFields: ['module', 'main'] },
  },
  { format: 'esm', chunkFileNames: 'chunks/[name].js' },
  {
    format: 'cjs',
    entryFileNames: 'cjs/[name].js',
    chunkFileNames: 'cjs/chunks/[name].js',
    // Jest cannot run import().
    dynamicImportInCjs: false,
  },
);

// Every chunk is two folders deep, as the modules are that find files from import.meta.url.
const command = await chunksOf(
  {
    input: { 'cli/main': 'dist/cli/main.js', 'command/examine': 'dist/stores/disk/examine.js' },
    platform: 'node',
  },
  { format: 'esm', chunkFileNames: 'command/[name].js' },
);

// Only now, since the entry points take the place of their own sources.
const chunks = [...library, ...command];
for (const { fileName, code } of chunks) {
  const file = join('dist', fileName);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, code);
}
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');
writeFileSync('dist/LICENSES.txt', licencesOf(chunks.flatMap(({ moduleIds }) => moduleIds)));
writeDeclarations();
