import { expect, test } from 'vitest';
import { policyFile, tempFolder } from '../../support/files.js';
import { weirgate } from '../../support/processes.js';

const LIMITED = 'limit_conn_zone $binary_remote_addr zone=z:1m;\nlimit_conn z 5;\n';
const importing = (source, text) =>
  weirgate(['import', source, 'file'], { cwd: tempFolder({ file: text }) });

test.each([
  ['nginx', LIMITED],
  [
    'kong',
    `services: [{ url: "http://app", routes: [{ paths: [/] }] }]
plugins: [{ name: rate-limiting, config: { minute: 5 } }]`,
  ],
])('import %s prints a policy that check passes', async (source, text) => {
  const { code, stdout, stderr } = await importing(source, text);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(await weirgate(['check', policyFile(stdout)])).toMatchObject({ code: 0, stderr: '' });
});

test('a loss is on standard error and in a comment, and the exit status is 1', async () => {
  const { code, stdout, stderr } = await importing('nginx', `${LIMITED}limit_rate 1m;`);
  expect(code).toBe(1);
  expect(stderr).toMatch(/^file:3: limit_rate is left out/);
  expect(stdout).toContain(`#   ${stderr}`);
});

test('a file that cannot be read gives no policy', async () => {
  expect(await importing('nginx', `${LIMITED}}`)).toEqual({
    code: 1,
    stdout: '',
    stderr: 'file:3: this } closes nothing\n',
  });
});
