import assert from 'node:assert/strict';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

for (const path of Object.keys(require('weirgate/package.json').exports)) {
  if (path.endsWith('.json')) continue;
  const name = `weirgate${path.slice(1)}`;
  const exported = Object.entries(await import(name));
  assert.ok(exported.length > 0, name);
  for (const [key, value] of exported) assert.equal(require(name)[key], value, `${name} ${key}`);
}
