import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';

/** Puts the Lua sources into a module, so that users' bundlers need no files at run time. */
export function embedLua() {
  const files = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.lua'));
  const sources = files
    .sort()
    .map((file) => [
      basename(file, '.lua'),
      readFileSync(join('src', file), 'utf8').replace(/^\s*(--.*\s*)*/gm, ''),
    ]);
  const table = JSON.stringify(Object.fromEntries(sources), null, 2);
  writeFileSync('src/stores/redis/lua.generated.ts', `export const LUA = ${table};\n`);
}
