import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { posix } from 'node:path';
import { ENTRY_POINTS, isDeclared } from './manifest.js';

const IMPORT = /(?<=\b(?:from |import\(|import )['"])[^'"\s]+(?=['"])/g;

/**
 * Moves the types that the entry points need beside the CommonJS build, and has the ES modules
 * export those. With two copies, a store typed in one form would not fit a limiter in the other.
 */
export function writeDeclarations() {
  const modules = new Set(ENTRY_POINTS);
  for (const name of modules) {
    const text = readFileSync(`dist/${name}.d.ts`, 'utf8').replace(IMPORT, (specifier) => {
      if (!specifier.startsWith('.')) return checked(specifier, name);
      const bare = specifier.replace(/\.[jt]s$/, '');
      modules.add(posix.join(posix.dirname(name), bare));
      return `${bare}.js`;
    });
    mkdirSync(posix.dirname(`dist/cjs/${name}`), { recursive: true });
    writeFileSync(`dist/cjs/${name}.d.ts`, text);
  }
  for (const name of ENTRY_POINTS) {
    writeFileSync(`dist/${name}.d.ts`, `export * from './cjs/${name}.js';\n`);
  }
}

function checked(specifier, importer) {
  if (isDeclared(specifier)) return specifier;
  throw new Error(`the public types in src/${importer}.ts need ${specifier}, which users lack`);
}
