// Everyday work, each kind beside a reference. "Plain" is the gateway with one limit by address.
// PARTS=hs256,log chooses among the cases, and TURNS says how many seconds of load each side gets.
import { execFileSync } from 'node:child_process';
import { BODY, startNginx } from '../gateway/servers.js';
import { cpuSecondsOf } from '../lib/cpu.js';
import { OTHERS } from '../lib/processes.js';
import { format, median, table, target } from '../lib/report.js';
import { CASES, DOWNLOAD_BYTES } from './cases.js';
import { send, varying } from './requests.js';

const TURNS = Number(process.env.TURNS ?? 7);
const WARM_UP_TURNS = 5;

/** nginx would answer an upload without reading it, unless it has to pass the request on. */
const startUpstream = () =>
  startNginx(
    OTHERS,
    (port) => `
    upstream self { server 127.0.0.1:${port}; keepalive 16; }
    server {
      listen 127.0.0.1:${port}; default_type application/json;
      location / { return 200 '${BODY}'; }
      location /download { root .; sendfile on; }
      location /upload {
        client_max_body_size 20m; client_body_buffer_size 20m;
        proxy_pass http://self/; proxy_pass_request_body off; proxy_http_version 1.1;
        proxy_set_header Content-Length ""; proxy_set_header Connection "";
      }
    }`,
    { download: 'x'.repeat(DOWNLOAD_BYTES) },
  );

/** Sends every row once, since a caller's first request costs more than its later ones. */
async function visitAll(server, { text, rows }) {
  for (let from = 0; from < rows.length; ) {
    from += (await send(server, varying(text, rows.slice(from), { inTurn: true }), 1)).requests;
  }
}

/** The two take turns, so that a slow moment of the machine falls on both. Gives µs of CPU for each request. */
async function takeTurns({ reference, tested, scriptFor, connections, firstVisits, check }) {
  if (firstVisits) await visitAll(tested, firstVisits);
  const turns = [];
  for (let turn = 0; turn < WARM_UP_TURNS + TURNS; turn++) {
    const servers = [tested, reference];
    const scripts = servers.map(scriptFor);
    // What a server saves or collects during the other's second counts too.
    const before = servers.map(({ pid }) => cpuSecondsOf(pid));
    const served = [await send(tested, scripts[0], 1, connections)];
    served.push(await send(reference, scripts[1], 1, connections));
    const [own, base] = servers.map(
      ({ pid }, i) => (1e6 * (cpuSecondsOf(pid) - before[i])) / served[i].requests,
    );
    check?.(served[0]);
    turns.push({ own, base });
  }
  return turns.slice(WARM_UP_TURNS);
}

async function measure({ work, against, setUp }, upstream) {
  const contest = await setUp(upstream);
  const turns = await takeTurns(contest);
  await Promise.all([contest.reference.stop(), contest.tested.stop()]);
  const ratios = turns.map(({ base, own }) => base / own);
  const spread = `${format(Math.min(...ratios))} to ${format(Math.max(...ratios))}`;
  const [own, base] = ['own', 'base'].map((side) => median(turns.map((turn) => turn[side])));
  return { ratio: median(ratios), row: [work, own, against, base, median(ratios), spread] };
}

/** This process reads the decision log, which it must not do on the tested core. */
async function offTestedCore(work) {
  const taskset = (...cores) => `${execFileSync('taskset', ['-pc', ...cores, process.pid])}`;
  const before = taskset().trim().split(' ').at(-1);
  taskset(OTHERS);
  await work();
  taskset(before);
}

export async function run() {
  const chosen = (process.env.PARTS?.split(',') ?? Object.keys(CASES)).map((name) => {
    if (CASES[name]) return CASES[name];
    throw new Error(`"${name}" is not one of the cases: ${Object.keys(CASES).join(', ')}`);
  });
  const upstream = await startUpstream();
  const results = [];
  await offTestedCore(async () => {
    for (const each of chosen) results.push({ ...each, ...(await measure(each, upstream)) });
  });
  await upstream.stop();
  table(
    'Everyday work, in µs of CPU for each request',
    ['Work', 'µs', 'Reference', 'Its µs', 'Speed, × the reference', 'Over the turns'],
    results.map(({ row }) => row),
  );
  for (const { work, against, ratio, atLeast } of results)
    target(`${work}, × ${against.toLowerCase()}`, ratio, { atLeast });
}
