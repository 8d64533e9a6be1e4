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
  console.log(msg === 'listening' ? welcome(url, admin) : line);
}

function welcome(url, admin) {
  return `
Weirgate is at ${url}, in front of a demo API. It allows 5 requests at once, then 10 a minute.
In another terminal, send six, and the last earns a 429:

  curl -i -w '\\n\\n' '${url}/hello?n=[1-6]'

Watch them on the dashboard: ${admin}

Edit ${policy} and the change applies within a second or two. Ctrl+C stops it.
`;
}
