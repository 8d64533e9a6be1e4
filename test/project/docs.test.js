import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import Ajv from 'ajv';
import { expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { environmentFor, rulesRoot } from '../fronts/envoy/service.js';
import { examples, PAGES } from '../support/docs.js';
import { policyFile, ROOT, readProjectFile } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { startGateway } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { WEBHOOK_SECRET } from '../support/plans.js';
import { query, startPostgres } from '../support/postgres.js';
import { run, serve, weirgate } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

const SECRETS = { env: { DATABASE_URL: 'postgres://user@db/weirgate', ADMIN_TOKEN: 'secret' } };
/** The admin port and the external processor's, which tests that run at once cannot share. */
const OTHER_PORTS = /:(9090|9002)\b/g;
const schema = JSON.parse(readProjectFile('policy.schema.json'));
const isValid = new Ajv({ allowUnionTypes: true }).compile(schema);

test.each(examples('yaml'))('the policy $name fits the schema, and serves', async ({ code }) => {
  expect(isValid(parse(code)), JSON.stringify(isValid.errors)).toBe(true);
  const upstream = await startUpstream();
  const redis = await forThisTest(startRedis());
  const postgres = code.includes('DATABASE_URL') ? await forThisTest(startPostgres()) : undefined;
  const { unknownCallers, public: open, forwardAuth } = parse(code);
  const { url } = await serve(
    [
      policyFile(code.replace('127.0.0.1:6379', redis.address).replace(OTHER_PORTS, ':0')),
      '--listen',
      '127.0.0.1:0',
      ...(forwardAuth ? [] : ['--upstream', upstream.url]),
    ],
    { env: { OPENAI_API_KEY: 'unused', WEBHOOK_SECRET, DATABASE_URL: postgres?.url } },
  );
  if (unknownCallers === 'refuse' && !open) return expect((await call(url)).status).toBe(401);
  const headers = forwardAuth ? { 'x-original-method': 'GET', 'x-original-uri': '/' } : {};
  expect(await call(url, '/', { headers })).toMatchObject({
    status: 200,
    headers: { 'x-ratelimit-limit': expect.any(String) },
  });
});

test.each(examples('js'))('the example $name runs', async ({ code }) => {
  const result = await run(process.execPath, ['--input-type=module', '-e', code], { cwd: ROOT });
  expect(result).toMatchObject({ code: 0, stderr: '' });
});

test.each(examples('yml'))('the Envoy rules $name are valid', async ({ code }) => {
  const env = environmentFor(rulesRoot(code));
  expect(await weirgate(['envoy', '--check'], { env })).toMatchObject({ code: 0, stderr: '' });
});

test("the database page's query adds up a month", async () => {
  const { url: database } = await forThisTest(startPostgres());
  await startGateway({ upstream: 'http://127.0.0.1:1', database });
  await query(
    database,
    `insert into weirgate.usage values ('2026-12-31', 'acme', '', '2026-12-31 23:00Z', 2, 0, '{"monthly": 3}', '', 0)`,
  );
  const [sql] = /^select tenant[^;]*/m.exec(readProjectFile('docs/reference/database.md'));
  expect(await query(database, sql)).toEqual([{ tenant: 'acme', requests: '2', tokens: '3' }]);
});

test('the compose example has a valid policy', async () => {
  expect(
    (await weirgate(['check', join(ROOT, 'examples/compose/policy/policy.yaml')], SECRETS)).code,
  ).toBe(0);
});

test.each(['with-redis', 'alone'])('the Kubernetes example %s has a valid policy', async (name) => {
  const [{ data }] = parseAllDocuments(readProjectFile(`examples/kubernetes/${name}.yaml`)).map(
    (each) => each.toJS(),
  );
  expect(await weirgate(['check', policyFile(data['policy.yaml'])], SECRETS)).toMatchObject({
    code: 0,
    stderr: '',
  });
});

test('the policy reference has every key', () => {
  const keys = [schema, schema.properties.limits.additionalProperties].flatMap((s) =>
    Object.keys(s.properties),
  );
  const reference = readProjectFile('docs/reference/policy.md');
  expect(keys.filter((key) => !reference.includes(`| \`${key}\` |`))).toEqual(['$schema']);
});

test("the manual's index lists every page", () => {
  const index = readProjectFile('docs/README.md');
  const isListed = (page) => index.includes(`](${page.replace('docs/', '')})`);
  expect(PAGES.filter((page) => !page.endsWith('README.md') && !isListed(page))).toEqual([]);
});

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  const links = [...readProjectFile(page).matchAll(/\]\((?!http)([^)#]*)(?:#([^)]*))?\)/g)];
  const broken = links.filter(([, file, anchor]) => {
    const target = file ? join(dirname(page), file) : page;
    if (!existsSync(join(ROOT, target))) return true;
    const headings = anchor ? readProjectFile(target).match(/(?<=^#+ ).*/gm) : [];
    const anchors = headings.map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
    return anchor && !anchors.includes(anchor);
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
