// Follows a page of the manual as a reader would, on free ports.
import { symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import { ROOT, readProjectFile, tempFolder } from './files.js';
import { CLI, run, start } from './processes.js';
import { randomPort } from './redis-servers.js';

const PORTS = /\b(3000|4000|8000|8080|9002|9090)\b/g;
const BLOCKS = /(.*?)^```(\w+)[^\n]*\n(.*?)^```/gms;

const isOpen = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(Boolean(socket.destroy())));
    socket.on('error', () => resolve(false));
  });

async function freePort(taken) {
  const port = randomPort();
  return taken.includes(port) || (await isOpen(port)) ? freePort(taken) : port;
}

/** In a page's output, `…` stands for any text. */
function patternOf(shown) {
  const parts = shown.trim().split(/\s*…\s*/);
  return new RegExp(parts.map((part) => part.replace(/[^\w\s]/g, '\\$&')).join('.*'), 's');
}

/**
 * Saves each block that the page says to save, runs each `sh` block, and compares its output with the `text` block after it.
 * It stops at the steps for production, and gives the program that runs in the reader's first terminal.
 */
export async function follow(page) {
  const [written] = readProjectFile(page).split('## Take it to production');
  const ports = {};
  for (const port of new Set(written.match(PORTS)))
    ports[port] = await freePort(Object.values(ports));
  const text = written
    .replace(PORTS, (port) => ports[port])
    .replaceAll('npx weirgate', `node ${CLI}`);
  const cwd = tempFolder({ variables: '' });
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  const options = { cwd, env: { no_proxy: '*' } };
  let servers;
  let output;

  for (const [, prose, language, code] of text.matchAll(BLOCKS)) {
    const [, file] = /save \w+ as `(.+?)`/i.exec(prose) ?? [];
    if (file) {
      writeFileSync(join(cwd, file), code);
      if (servers && file === 'policy.yaml')
        await expect.poll(() => servers.lines.join()).toContain('reloaded');
    } else if (language === 'text') {
      expect(output.replaceAll('\r', '')).toMatch(patternOf(code));
    } else if (code.includes(`${CLI} serve`)) {
      servers = start('sh', ['-ec', code], options);
      await expect.poll(() => servers.lines.join() + servers.stderr).toContain('listening');
      for (const port of Object.values(ports)) await expect.poll(() => isOpen(port)).toBe(true);
    } else {
      // The second terminal keeps its API key from one block to the next.
      const script = `. ./variables\n${code}set | sed -nE '/^(WEIRGATE_)?KEY=/p' > variables`;
      const result = await run('sh', ['-ec', script], options);
      expect(result, code).toMatchObject({ code: 0, stderr: '' });
      output = result.stdout;
    }
  }
  return servers;
}
