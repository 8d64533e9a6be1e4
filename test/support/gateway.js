// Runs a gateway inside the test's own process. processes.js has the real command, for tests of
// signals, crashes, workers, flags and resident memory.
import { createRequire } from 'node:module';
import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { policyFile } from './files.js';

// Node loads the build itself, which is several times quicker than Vitest loads the source.
// The build also has the dashboard, and the program that checks a state folder.
const built = (name) => createRequire(import.meta.url)(`../../dist/${name}.js`);

/** Nodes of a fleet are told apart by their pids, so each gateway here is given its own. */
let lastPid = 0;

export const policyText = (policy) =>
  stringify({ listen: '127.0.0.1:0', limits: { client: { rate: '1000/h' } }, ...policy });

/** The lines of a log whose message matches. */
export const logsIn = (lines, pattern = /./) =>
  lines.map((line) => JSON.parse(line)).filter(({ msg }) => pattern.test(msg));

/** Serves a policy file until the test ends, with `overrides` as flags would give them. `stop` drains as SIGTERM does. */
export async function serveFile(file, overrides) {
  const { loadPolicy } = built('config/load');
  const lines = [];
  const log = built('observe/log').createLogger('info', {
    write: (line) => lines.push(line.trimEnd()),
  });
  const source = await built('server/reload').policySource(file, () => loadPolicy(file, overrides));
  const policy = await source.load();
  expect(policy.workers, 'workers need spawnGateway').toBe(1);
  const role = built('server/role').standaloneRole(++lastPid, log);
  const server = await built('server/server').Server.start({ policy, source, role, log });
  onTestFinished(() => server.stop({ drainDelayMs: 0, drainTimeoutMs: 0 }));
  return {
    file,
    ...server.addresses,
    lines,
    logs: (pattern) => logsIn(lines, pattern),
    reload: () => server.reload(),
    stop: (options) => server.stop(options),
    async restart() {
      await server.stop();
      return serveFile(file, overrides);
    },
  };
}

/** A gateway on a free port, with a generous limit unless the policy has its own. */
export const startGateway = (policy) => serveFile(policyFile(policyText(policy)));
