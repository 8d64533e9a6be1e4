import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished } from 'vitest';
import { policyFile, ROOT, tempFolder } from './files.js';
import { logsIn, policyText } from './gateway.js';

export const CLI = join(ROOT, 'dist/cli/main.js');

/** Starts a program, which is ended with its children after the test. */
export function start(command, args, { env, cwd } = {}) {
  // A gateway that is started from flags keeps its state in the working folder.
  cwd ??= args.includes('serve') ? tempFolder() : undefined;
  env = { ...process.env, WEIRGATE_STATE: undefined, ...env };
  const child = spawn(command, args, { cwd, env, detached: true });
  const program = { child, lines: [], stderr: '', running: true };
  createInterface(child.stdout).on('line', (line) => program.lines.push(line));
  child.stderr.on('data', (text) => {
    program.stderr += text;
  });
  program.exit = new Promise((resolve) => {
    child.on('close', (code, signal) => {
      program.running = false;
      resolve(code ?? signal);
    });
  });
  onTestFinished(async () => {
    if (program.running) process.kill(-child.pid, 'SIGKILL');
    await program.exit;
  });
  return program;
}

export async function run(command, args, options) {
  const program = start(command, args, options);
  return { code: await program.exit, stdout: program.lines.join('\n'), stderr: program.stderr };
}

export const weirgate = (args, options) => run(process.execPath, [CLI, ...args], options);

/** Adds `logs`, `url` and `admin` to a running `weirgate serve`, once it listens. */
export async function whenListening(program) {
  program.logs = (pattern) => logsIn(program.lines, pattern);
  await expect.poll(() => !program.running || program.logs(/^listening/).length > 0).toBe(true);
  expect(program.stderr).toBe('');
  const [{ url, admin }] = program.logs(/^listening/);
  return Object.assign(program, { url, admin });
}

export const serve = (args, options) =>
  whenListening(start(process.execPath, [CLI, 'serve', ...args], options));

/** Like `startGateway`, but the real command in a process of its own. */
export const spawnGateway = (policy, options) => spawnFile(policyFile(policyText(policy)), options);

export async function spawnFile(file, options) {
  const gateway = await serve([file], options);
  const reloads = () => gateway.logs(/^reloaded|has errors/).length;
  const stop = (signal = 'SIGTERM') => {
    gateway.child.kill(signal);
    return gateway.exit;
  };
  return Object.assign(gateway, {
    file,
    stop,
    async reload() {
      const expected = reloads() + (gateway.logs(/^listening/)[0].workers ?? 1);
      gateway.child.kill('SIGHUP');
      await expect.poll(reloads).toBeGreaterThanOrEqual(expected);
    },
    async restart(signal) {
      await stop(signal);
      return spawnFile(file, options);
    },
  });
}
