// Loaded before a program. Tells the parent which files have run a function since it last asked.
import { Session } from 'node:inspector/promises';
import { fileURLToPath } from 'node:url';

const session = new Session();
session.connect();
await session.post('Profiler.enable');
await session.post('Profiler.startPreciseCoverage', { callCount: true, detailed: false });

const hasRun = ({ url, functions }) =>
  url.startsWith('file:') && functions.some(({ ranges }) => ranges[0].count > 0);

process.on('message', async (message) => {
  if (message !== 'coverage') return;
  const { result } = await session.post('Profiler.takePreciseCoverage');
  process.send(result.filter(hasRun).map(({ url }) => fileURLToPath(url)));
});
