// A million consumers, and a month of usage by 100,000 daily callers, in PostgreSQL.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createReadStream, createWriteStream } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { query } from '../../test/support/postgres.js';
import { table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';
import { keyOf, mebibytesOf, start } from './node.js';

const CONSUMERS = 1_000_000;
const [CALLERS, DAYS] = [100_000, 30];

/** As `fill` would leave them, and much sooner. */
const FILL_CUSTOMERS = `
  insert into weirgate.tenants (name, version, sequence) select 'tenant-' || i, 1, 1 from generate_series(0, ${CONSUMERS / 4 - 1}) i;
  insert into weirgate.consumers (name, tenant, version, sequence) select 'consumer-' || i, 'tenant-' || (i - 1) / 4, 1, 1 from generate_series(1, ${CONSUMERS}) i;
  insert into weirgate.api_keys (name, consumer, created_at, version, sequence) select encode(sha256(('key-' || lpad(i::text, 7, '0'))::bytea), 'hex'), 'consumer-' || i, now(), 1, 1
    from generate_series(1, ${CONSUMERS}) i;
  analyze`;

const FILL_USAGE = `
  insert into weirgate.usage select day, 'tenant-' || (i - 1) / 4, 'consumer-' || i, day::timestamp at time zone 'UTC', 9, 1, '{"quota": 9}', '', 0
    from (select current_date - back as day from generate_series(${DAYS}, 1, -1) back) days, generate_series(1, ${CALLERS}) i;
  analyze`;

/** Gives the seconds that some work takes, and by how many MiB it makes the node's memory peak. */
async function watch(node, work) {
  const [before, startedAt] = [mebibytesOf(node), performance.now()];
  let peak = before;
  const timer = setInterval(() => {
    peak = Math.max(peak, mebibytesOf(node));
  }, 50);
  const result = await work(() => (performance.now() - startedAt) / 1000);
  clearInterval(timer);
  return {
    ...result,
    seconds: (performance.now() - startedAt) / 1000,
    growth: peak - before,
    peak,
  };
}

function download(node, path, file) {
  return watch(node, async (elapsed) => {
    const [response] = await once(request(node.admin + path).end(), 'response');
    assert.equal(response.statusCode, 200);
    const [firstS, output] = [elapsed(), createWriteStream(file)];
    await pipeline(response, output);
    return { firstS, mebibytes: output.bytesWritten / 2 ** 20 };
  });
}

function upload(node, file) {
  return watch(node, async () => {
    const sending = request(`${node.admin}/api/import`, { method: 'POST' });
    const [[response]] = await Promise.all([
      once(sending, 'response'),
      pipeline(createReadStream(file), sending),
    ]);
    const answer = await text(response);
    assert.equal(response.statusCode, 200, answer);
  });
}

async function emptyDatabase(upstream, postgres) {
  const database = await postgres.newDatabase();
  await (await start(upstream, { database })).stop();
  return database;
}

async function measureCustomers(upstream, postgres, file) {
  const database = await emptyDatabase(upstream, postgres);
  await query(database, FILL_CUSTOMERS);
  const first = await start(upstream, { database });
  assert.equal((await first.send(keyOf(CONSUMERS))).status, 200);
  const starts = [['With an empty disk', first.startS, mebibytesOf(first)]];
  await first.stop();
  const again = await start(upstream, { database }, first.state);
  starts.push(['With its copy', again.startS, mebibytesOf(again)]);
  table(
    'A node with a million consumers in PostgreSQL',
    ['', 'Ready in, s', 'Memory, MiB'],
    starts,
  );
  for (const [how, seconds] of starts) target(`${how}: ready in, s`, seconds, { atMost: 15 });
  const exported = await download(again, '/api/export', file);
  await again.stop();
  const other = await start(upstream, { database: await postgres.newDatabase() });
  const imported = await upload(other, file);
  assert.equal((await other.send(keyOf(CONSUMERS))).status, 200);
  await other.stop();
  return { 'Export of those consumers': exported, 'Import of that, into an empty node': imported };
}

async function measureUsage(upstream, postgres, file) {
  const database = await emptyDatabase(upstream, postgres);
  await query(database, FILL_USAGE);
  const node = await start(upstream, { database });
  const report = await download(node, '/api/usage?by=consumer&from=2000-01-01', file);
  const byPeriod = await download(node, '/api/usage?period=previous', file);
  const exported = await download(node, '/api/export', file);
  await node.stop();
  const other = await start(upstream, { database: await postgres.newDatabase() });
  const imported = await upload(other, file);
  await other.stop();
  target("a month's report starts in, s", report.firstS, { atMost: 2 });
  const streams = {
    "A month's report": report,
    'A report by billing period': byPeriod,
    'Export of that usage': exported,
    'Import of it': imported,
  };
  for (const [name, { growth }] of Object.entries(streams))
    target(`${name}: memory grows by, MiB`, growth, { atMost: 128 });
  return streams;
}

export async function measureLargeDatabase(upstream, postgres) {
  const file = join(scratchFolder(), 'download');
  const streams = {
    ...(await measureCustomers(upstream, postgres, file)),
    ...(await measureUsage(upstream, postgres, file)),
  };
  table(
    'Streams',
    ['', 'MiB', 'Starts in, s', 'Takes, s', 'Memory grows by, MiB'],
    Object.entries(streams).map(([name, { mebibytes = '', firstS = '', seconds, growth }]) => [
      name,
      mebibytes,
      firstS,
      seconds,
      growth,
    ]),
  );
}
