import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

/** The process under test has one core to itself. Everything else shares the other. */
export const [TESTED, OTHERS] = ['0', '1'];

const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
const running = new Set();
process.on('exit', () => {
  for (const child of running) child.kill();
});
process.on('SIGINT', () => process.exit(130));

export const benchFile = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));

export async function output(cores, command, ...args) {
  const { stdout } = await promisify(execFile)('taskset', ['-c', cores, command, ...args], {
    env,
    maxBuffer: 2 ** 28,
  });
  return stdout;
}

/** Runs a script in a fresh process, and gives the JSON that it prints. */
export async function measure(script, args = [], cores = TESTED) {
  // V8's four helper threads would push the main thread off its core.
  const flags = ['--expose-gc', ...(cores === TESTED ? [] : ['--v8-pool-size=1'])];
  return JSON.parse(await output(cores, process.execPath, ...flags, benchFile(script), ...args));
}

export async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Starts a server, and waits until it takes connections. */
export async function startServer(cores, port, command, ...args) {
  const child = spawn('taskset', ['-c', cores, command, ...args], {
    env,
    stdio: ['ignore', 'pipe', 2],
  });
  running.add(child);
  const log = [];
  createInterface(child.stdout).on('line', (line) => log.push(line));
  const exited = once(child, 'exit').then(() => running.delete(child));
  for (let tries = 0; !(await accepts(port)); tries++) {
    if (tries > 2400 || !running.has(child)) throw new Error(`${command} did not start`);
    await sleep(50);
  }
  return { port, log, pid: child.pid, stop: () => child.kill() && exited };
}

async function accepts(port) {
  const socket = connect(port, '127.0.0.1');
  const connected = await once(socket, 'connect').catch(() => false);
  socket.destroy();
  return connected !== false;
}
