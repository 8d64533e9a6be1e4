// Runs the examples of the decision API. It needs python3 and go on the PATH.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import serverless from '../../examples/decision-api/function.js';
import { ROOT, readProjectFile } from '../support/files.js';
import { startGateway } from '../support/gateway.js';
import { run } from '../support/processes.js';

const program =
  (command, ...args) =>
  async (env) => {
    const cwd = join(ROOT, 'examples/decision-api');
    const { stdout, stderr } = await run(command, [...args, 'acme'], { env, cwd });
    return stdout + stderr;
  };

async function callFunction(env) {
  const request = new Request('https://print.test', { headers: { 'x-tenant': 'acme' } });
  return (await serverless.fetch(request, env)).text();
}

test.each([
  ['Python', program('python3', 'worker.py')],
  ['Go', program('go', 'run', 'worker.go')],
  ['a serverless function', callFunction],
])('the example in %s pays what its jobs took, until it is refused', async (_, runJob) => {
  const { limits } = parse(readProjectFile('examples/decision-api/weirgate.yaml'));
  // One slot shows that each job frees its own, and a bucket cannot reset at midnight.
  Object.assign(limits.jobs, { max: 1 });
  Object.assign(limits.pages, { algorithm: 'token-bucket' });
  const node = await startGateway({ decisionApi: { listen: 0, token: 'secret' }, limits });
  const env = { DECISION_URL: node.decisionApi, DECISION_TOKEN: 'secret' };
  expect(await runJob(env)).toContain('printed 30 pages');
  expect(await runJob(env)).toContain('printed 30 pages');
  expect(await runJob(env)).toContain('refused: rate-limited');
});
