// Runs a small API, with the gateway in front of it, and floods it once from one tenant.
import { spawn } from 'node:child_process';
import { relative } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { REPORT_MS, startApi, WORKERS } from './api.js';
import { FLOOD_CONNECTIONS, sendTraffic, summaryOf } from './flood.js';

const pathOf = (file) => relative('.', fileURLToPath(new URL(file, import.meta.url)));

const api = await startApi();
const policy = pathOf('policy.yaml');
const gateway = spawn(process.execPath, [pathOf('../../dist/cli/main.js'), 'serve', policy], {
  env: { ...process.env, DEMO_API: api },
  stdio: ['ignore', 'pipe', 'inherit'],
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => gateway.kill());
gateway.on('close', (code) => {
  if (code) console.error('To use other ports: PORT=8081 ADMIN_PORT=9091 npm start');
  process.exit(code ?? 0);
});

let isWelcomed = false;
createInterface(gateway.stdout).on('line', async (line) => {
  const { level, msg, url, admin } = JSON.parse(line);
  if (msg === 'listening') {
    await showFlood(url, admin);
    console.log(welcome(url, admin, await spendFreePlan(url, admin)));
    isWelcomed = true;
  } else if (isWelcomed || level !== 'info') {
    // The log of the demo's own set-up would bury what it prints.
    console.log(line);
  }
});

/** Makes a customer through the admin API, and gives its key. */
async function signUp(admin, consumer, tenant) {
  const send = (method, path, value) =>
    fetch(admin + path, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(value),
    });
  await send('PUT', `/api/consumers/${consumer}`, { tenant, plan: 'free' });
  return (await (await send('POST', `/api/consumers/${consumer}/keys`, {})).json()).key;
}

async function showFlood(url, admin) {
  const [flooder, ...polite] = await Promise.all(
    ['flooder', 'globex', 'initech', 'umbrella'].map((name) => signUp(admin, `${name}-app`, name)),
  );
  const show = async (title, target, ms, keys) => {
    const answers = await sendTraffic(target, ms, keys);
    const flood = keys.flooder ? `The flooder: ${summaryOf(answers.flooder)}` : '';
    console.log(`  ${title.padEnd(26)}${summaryOf(answers.polite).padEnd(30)}${flood}`.trimEnd());
  };
  console.log(`
The demo API has ${WORKERS} workers, and a report takes ${REPORT_MS} ms. Three tenants ask for one at a time.
A fourth floods it over ${FLOOD_CONNECTIONS} connections. This is what the three get, with the median time:
`);
  await show('No flood', url, 1000, { polite });
  await show('Flood, without Weirgate', api, 1200, { polite, flooder });
  await show('Flood, with Weirgate', url, 4000, { polite, flooder });
  console.log(
    '\nThe fair queue was given no number. It let the three go first, and the flooder got what was left.',
  );
}

async function spendFreePlan(url, admin) {
  const key = await signUp(admin, 'ann', 'acme');
  const statuses = [];
  while (statuses.length < 4)
    statuses.push((await fetch(url, { headers: { 'x-api-key': key } })).status);
  return { key, statuses };
}

function welcome(url, admin, { key, statuses }) {
  return `
Weirgate is at ${url}, in front of that API. It allows 5 requests at once, then 10 a minute.
In another terminal, send six, and the last earns a 429:

  curl -i -w '\\n\\n' '${url}/hello?n=[1-6]'

The customer acme has just signed up to a free plan of 3 a day, and its first requests got ${statuses.join(', ')}.
Upgrade it, and its key works again:

  curl -X PATCH ${admin}/api/tenants/acme -H 'Content-Type: application/json' -d '{"plan":"pro"}'
  curl -H 'X-API-Key: ${key}' ${url}/hello

Watch it all on the dashboard: ${admin}

Edit ${policy} and the change applies within a second or two. Ctrl+C stops it.
`;
}
