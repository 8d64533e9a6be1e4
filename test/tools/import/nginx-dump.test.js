// The output of `nginx -T`, from a real nginx, as a file and on standard input.

import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { tempFolder } from '../../support/files.js';
import { CLI, run, start } from '../../support/processes.js';
import { imported } from './support.js';

const TEMPORARY = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'];
const FILES = {
  'nginx.conf': `pid nginx.pid; events {} http { access_log off; include conf.d/*.conf;
    ${TEMPORARY.map((use) => `${use}_temp_path ${use};`).join(' ')} }`,
  'conf.d/site.conf': `server { listen unix:site.sock;
    location / { include limit.inc; proxy_pass http://127.0.0.1:3000; } }`,
  'conf.d/zones.conf': 'limit_req_zone $binary_remote_addr zone=z:1m rate=2r/s;',
  'limit.inc': 'limit_req zone=z burst=4 nodelay;',
};
const LIMITS = { z: { rate: '2/s', burst: 5 } };

function dump(files) {
  const cwd = tempFolder(files);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  return run('nginx', ['-T', '-p', cwd, '-c', 'nginx.conf', '-e', 'stderr'], { env, cwd });
}

async function piped(text) {
  const program = start(process.execPath, [CLI, 'import', 'nginx', '-']);
  program.child.stdin.end(text);
  return { code: await program.exit, stdout: program.lines.join('\n'), stderr: program.stderr };
}

test('is taken from standard input', async () => {
  const { code, stdout, stderr } = await piped((await dump(FILES)).stdout);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(parse(stdout).limits).toEqual(LIMITS);
});

test.each([
  ["under nginx's messages", ({ stdout, stderr }) => stderr + stdout],
  ["above nginx's messages", ({ stdout, stderr }) => `${stdout}\n${stderr}`],
  ['with a BOM and CRLF', ({ stdout }) => `\ufeff${stdout.replaceAll('\n', '\r\n')}`],
])('is taken from a file %s', async (_, saved) => {
  const { policy, losses } = await imported('nginx', saved(await dump(FILES)));
  expect(losses).toEqual([]);
  expect(policy.limits).toEqual(LIMITS);
});

test('a loss names the file that it is in', async () => {
  const { stdout } = await dump({ ...FILES, 'limit.inc': 'limit_req zone=z;\nauth_basic Staff;' });
  const { losses } = await imported('nginx', stdout);
  expect(losses).toEqual([expect.stringMatching(/\/limit\.inc:2: a policy has no auth_basic/)]);
});

test('an nginx -T that failed gives no policy', async () => {
  const { stdout, stderr } = await dump({ ...FILES, 'limit.inc': 'nonsense;' });
  expect(await piped(stdout)).toMatchObject({ code: 1, stdout: '', stderr: '-: it is empty\n' });
  await expect(imported('nginx', stderr)).rejects.toThrow('nginx -T failed');
});
