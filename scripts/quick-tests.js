// Chooses the tests of `npm run test:quick` from what they import, so there is no list to keep up.
import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { globSync } from 'tinyglobby';

/** Redis, nginx, the browser and the command can be started only through these. */
const LAUNCHER = /^((node:)?(child_process|cluster)|playwright-core)$/;
/** This helper's only program is openssl, which writes a certificate and ends. */
const HARMLESS = 'test/support/files.js';
const IMPORT = /(?<=\b(?:from |import |import\(|require\()')[^']+(?=')/g;

function startsPrograms(testFile) {
  const reached = new Set([testFile]);
  for (const file of reached) {
    for (const specifier of readFileSync(file, 'utf8').match(IMPORT) ?? []) {
      if (LAUNCHER.test(specifier) && file !== HARMLESS) return true;
      const path = posix.join(posix.dirname(file), specifier);
      if (specifier.startsWith('.') && path.startsWith('test/')) reached.add(path);
    }
  }
  return false;
}

/** The test files that import a way to start a program, themselves or through a helper. */
export const filesThatStartPrograms = () => globSync('test/**/*.test.js').filter(startsPrograms);
