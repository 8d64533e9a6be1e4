// Forked with: CONTESTANT REDIS NAME VENDOR. Each message has it make some calls at once.
import { contestants } from './contestants.js';

const [contestant, redis, name, vendor] = process.argv.slice(2);
const call = await contestants[contestant](redis, name);
await (await fetch(`${vendor}/warm`)).text();
process.on('message', ({ path, count }) => {
  for (let i = 0; i < count; i++) call(vendor + path);
});
process.on('disconnect', () => process.exit());
process.send('ready');
