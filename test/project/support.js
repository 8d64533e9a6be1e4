import { expect } from 'vitest';
import { run } from '../support/processes.js';

export const INSTALL_TIMEOUT = 300_000;
export const env = {
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  NODE_EXTRA_CA_CERTS: process.env.REGISTRY_CA_CERTS,
};

export async function succeed(cwd, command, ...args) {
  const { code, stdout, stderr } = await run(command, args, { cwd, env });
  expect(code, `${command} ${args.join(' ')}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}
