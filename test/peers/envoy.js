import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readProjectFile, tempFolder } from '../support/files.js';
import { call } from '../support/http.js';
import { start } from '../support/processes.js';
import { startProxy } from '../support/recipes.js';

export function launchEnvoy(folder, port, recipe) {
  const config = recipe('envoy.yaml').replace(
    '0.0.0.0, port_value: 8000',
    `127.0.0.1, port_value: ${port}`,
  );
  const admin = `admin: { address: { pipe: { path: ${join(folder, 'admin')} } } }`;
  writeFileSync(join(folder, 'envoy.yaml'), `${config}${admin}\n`);
  const flags = '-c envoy.yaml -l error --concurrency 1 --disable-hot-restart';
  return start('envoy', flags.split(' '), { cwd: folder });
}

/** Envoy from the ext_proc recipe, with its ports changed. */
export async function startProcessingEnvoy(processor, upstreamPort, edit = (text) => text) {
  const config = edit(readProjectFile('examples/envoy-ext-proc/envoy.yaml'))
    .replace('port_value: 9002', `port_value: ${processor.split(':').at(-1)}`)
    .replace('port_value: 3000', `port_value: ${upstreamPort}`);
  const folder = tempFolder();
  const admin = (path) => call('http://envoy', path, { socketPath: join(folder, 'admin') });
  let program;
  const url = await startProxy(
    (port) => (program = launchEnvoy(folder, port, () => config)),
    () => admin('/ready'),
  );
  const stat = async (name) =>
    Number(/: (\d+)/.exec((await admin(`/stats?filter=${name}$`)).text)[1]);
  const kill = () => program.child.kill('SIGKILL') && program.exit;
  return { url, kill, stat };
}
