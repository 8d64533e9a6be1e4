import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';

export const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));

const { exports, dependencies, optionalDependencies, peerDependencies, devDependencies } =
  readJson('package.json');

/** The library's modules, as they are named in src/. */
export const ENTRY_POINTS = Object.keys(exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => path.slice(2) || 'index');

const INSTALLED_WITH_PACKAGE = Object.keys({
  ...dependencies,
  ...optionalDependencies,
  ...peerDependencies,
});

/** Whether users have this module: it is Node's own, or npm installs it with Weirgate. */
export const isDeclared = (specifier) =>
  isBuiltin(specifier) ||
  INSTALLED_WITH_PACKAGE.some((name) => `${specifier}/`.startsWith(`${name}/`));

export const NEEDED_TO_BUILD = Object.keys({
  ...dependencies,
  ...optionalDependencies,
  ...devDependencies,
});
