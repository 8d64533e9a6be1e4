// Runs a small API, with the gateway in front of it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { relative } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const pathOf = (file) => relative('.', fileURLToPath(new URL(file, import.meta.url)));

const api = createServer((request, response) => {
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ hello: 'world', path: request.url }));
});
await once(api.listen(0, '127.0.0.1'), 'listening');

const policy = pathOf('policy.yaml');
const gateway = spawn(process.execPath, [pathOf('../../dist/cli/main.js'), 'serve', policy], {
  env: { ...process.env, DEMO_API: `http://127.0.0.1:${api.address().port}` },
  stdio: ['ignore', 'pipe', 'inherit'],
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => gateway.kill());
gateway.on('close', (code) => {
  if (code) console.error('To use other ports: PORT=8081 ADMIN_PORT=9091 npm start');
  process.exit(code ?? 0);
});

for await (const line of createInterface(gateway.stdout)) {
  const { msg, url, admin } = JSON.parse(line);
  if (msg === 'listening') console.log(welcome(url, admin, await signUp(url, admin)));
  else console.log(line);
}

/** Makes a customer through the admin API, and spends its free plan. */
async function signUp(url, admin) {
  const send = (method, path, value) =>
    fetch(admin + path, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(value),
    });
  await send('PUT', '/api/consumers/ann', { tenant: 'acme', plan: 'free' });
  const { key } = await (await send('POST', '/api/consumers/ann/keys', {})).json();
  const statuses = [];
  while (statuses.length < 4)
    statuses.push((await fetch(url, { headers: { 'x-api-key': key } })).status);
  return { key, statuses };
}

function welcome(url, admin, { key, statuses }) {
  return `
Weirgate is at ${url}, in front of a demo API. It allows 5 requests at once, then 10 a minute.
In another terminal, send six, and the last earns a 429:

  curl -i -w '\\n\\n' '${url}/hello?n=[1-6]'

The customer acme has just signed up to a free plan of 3 a day, and its first requests got ${statuses.join(', ')}.
Upgrade it, and its key works again:

  curl -X PUT ${admin}/api/tenants/acme -H 'Content-Type: application/json' -d '{"plan":"pro"}'
  curl -H 'X-API-Key: ${key}' ${url}/hello

Watch it all on the dashboard: ${admin}

Edit ${policy} and the change applies within a second or two. Ctrl+C stops it.
`;
}
