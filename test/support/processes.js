import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { policyFile, ROOT, tempFolder } from './files.js';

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

/** Adds `logs` and `url` to a running `weirgate serve`, once it listens. */
export async function whenListening(program) {
  program.logs = (pattern = /./) =>
    program.lines.map((line) => JSON.parse(line)).filter(({ msg }) => pattern.test(msg));
  await expect.poll(() => !program.running || program.logs(/^listening/).length > 0).toBe(true);
  expect(program.stderr).toBe('');
  program.url = program.logs(/^listening/)[0].url;
  return program;
}

export const serve = (args, options) =>
  whenListening(start(process.execPath, [CLI, 'serve', ...args], options));

export const policyText = (policy) =>
  stringify({ listen: '127.0.0.1:0', limits: { client: { rate: '1000/h' } }, ...policy });

/** The real command, on a free port, with a generous limit unless the policy has its own. */
export async function startGateway(policy, options) {
  const file = policyFile(policyText(policy));
  return Object.assign(await serve([file], options), { file });
}
