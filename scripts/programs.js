// Usage: programs.js test|bench. Installs the Debian programs that are missing, or says how to.
import { spawnSync } from 'node:child_process';

/** Commands, and the packages that hold them. */
const NEEDED = {
  test: {
    caddy: 'caddy',
    curl: 'curl',
    nginx: 'nginx',
    chromium: 'chromium',
    promtool: 'prometheus',
    git: 'git',
    openssl: 'openssl',
    'redis-server': 'redis-server',
    'redis-sentinel': 'redis-sentinel',
    'redis-cli': 'redis-tools',
  },
  bench: {
    nginx: 'nginx',
    'redis-server': 'redis-server',
    'redis-cli': 'redis-tools',
    taskset: 'util-linux',
    wrk: 'wrk',
    h2load: 'nghttp2-client',
  },
};

const succeeds = (command, stdio = 'ignore') =>
  spawnSync('sh', ['-c', `PATH="$PATH:/usr/sbin"; ${command}`], { stdio }).status === 0;

const missing = () =>
  Object.entries(NEEDED[process.argv[2]])
    .filter(([command]) => !succeeds(`command -v ${command}`))
    .map(([, name]) => name)
    .join(' ');

if (missing() && succeeds('command -v apt-get')) {
  const isRoot = process.getuid() === 0;
  if (isRoot || succeeds('sudo -n true')) {
    const apt = `${isRoot ? '' : 'sudo '}env DEBIAN_FRONTEND=noninteractive apt-get -qq`;
    succeeds(`${apt} update; ${apt} install -y --no-install-recommends ${missing()}`, 'inherit');
  }
}
if (missing()) {
  console.error(
    `Some programs are missing. Install them with:\n  sudo apt-get install ${missing()}`,
  );
  process.exit(1);
}
