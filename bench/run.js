// Usage: npm run bench -- [SECTION...] [--web-log FILE]
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';

const SECTIONS = [
  'memory',
  'gateway',
  'admin',
  'tenants',
  'redis',
  'faults',
  'sync',
  'envoy',
  'middleware',
  'client',
  'backoff',
  'replay',
  'traces',
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { 'web-log': { type: 'string' } },
});
const unknown = positionals.find((name) => !SECTIONS.includes(name));
if (unknown) {
  console.error(`"${unknown}" is not one of the sections: ${SECTIONS.join(', ')}`);
  process.exit(1);
}

console.log(`Node ${process.version}, ${process.arch}, ${cpus().length} cores`);
for (const section of positionals.length > 0 ? positionals : SECTIONS) {
  const { run } = await import(`./${section}/index.js`);
  await run(values);
}
