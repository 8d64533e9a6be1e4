import { expect } from 'vitest';
import { tempFolder } from './files.js';
import { start } from './processes.js';
import { randomPort } from './redis-servers.js';

/** A real nginx. `httpBlock` is given the address to listen on. */
export async function startNginx(httpBlock) {
  const port = randomPort();
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (use) => `${use}_temp_path ${use};`,
  );
  const folder = tempFolder({
    'nginx.conf': `daemon off; pid nginx.pid; error_log stderr notice; events {}
      http { ${temporary.join(' ')} ${httpBlock(`127.0.0.1:${port}`)} }`,
  });
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const nginx = start('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], { env });
  await expect.poll(() => nginx.stderr).toMatch(/start worker process \d|emerg/);
  if (/already in use/.test(nginx.stderr)) return startNginx(httpBlock);
  expect(nginx.stderr).not.toMatch(/emerg/);
  return Object.assign(nginx, { folder, port, url: `http://127.0.0.1:${port}` });
}
