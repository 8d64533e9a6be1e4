import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect } from 'vitest';
import { tempFolder } from './files.js';
import { start } from './processes.js';

export async function unusedPort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** A real nginx. `httpBlock` is given the address to listen on. */
export async function startNginx(httpBlock) {
  const port = await unusedPort();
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
  expect(nginx.stderr).not.toMatch(/emerg/);
  return Object.assign(nginx, { folder, port, url: `http://127.0.0.1:${port}` });
}
