// Runs the whole programs of the guides, which listen or call out, and so cannot run as the other examples do.
import { expect, test } from 'vitest';
import { examples } from '../support/docs.js';
import { ROOT } from '../support/files.js';
import { startUpstream } from '../support/http.js';
import { run } from '../support/processes.js';

const programOf = (guide) => examples('mjs').find(({ name }) => name.includes(guide)).code;
const node = (code, ...args) =>
  run(process.execPath, ['--input-type=module', '-e', code, ...args], { cwd: ROOT });

test("the guide's Express app admits three requests, and refuses the fourth", async () => {
  const app = programOf('limit-inside-an-app').replace(
    "app.listen(3000, '127.0.0.1');",
    `const server = app.listen(0, '127.0.0.1', async () => {
      for (let i = 0; i < 4; i++) console.log((await fetch('http://127.0.0.1:' + server.address().port)).status);
      process.exit();
    });`,
  );
  expect(await node(app)).toMatchObject({ code: 0, stdout: '200\n200\n200\n429' });
});

test("the guide's client gets all its answers after a refusal", async () => {
  let calls = 0;
  const { url } = await startUpstream((_, response) =>
    response.writeHead(++calls === 1 ? 429 : 200, { 'retry-after': '0' }).end(),
  );
  const { stdout, stderr } = await node(programOf('call-an-api-politely'), 'calls.mjs', url);
  expect(JSON.parse(stdout)).toEqual(Array(20).fill(200));
  expect(stderr).toMatch(/^Retrying in \d+ ms\s*$/);
});
