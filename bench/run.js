// Usage: npm run bench -- [SECTION...]
import { cpus } from 'node:os';

const SECTIONS = [
  'memory',
  'gateway',
  'everyday',
  'http2',
  'hostile',
  'overload',
  'admin',
  'state',
  'customers',
  'llm',
  'redis',
  'faults',
  'sync',
  'envoy',
  'ext-proc',
  'decision-api',
  'middleware',
  'client',
  'scheduler',
  'backoff',
  'replay',
  'files',
];

const chosen = process.argv.slice(2);
const unknown = chosen.find((name) => !SECTIONS.includes(name));
if (unknown) {
  console.error(`"${unknown}" is not one of the sections: ${SECTIONS.join(', ')}`);
  process.exit(1);
}

console.log(`Node ${process.version}, ${process.arch}, ${cpus().length} cores`);
for (const section of chosen.length > 0 ? chosen : SECTIONS) {
  const { run } = await import(`./${section}/index.js`);
  await run();
}
