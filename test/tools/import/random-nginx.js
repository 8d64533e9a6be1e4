// Requests are spelled plainly, as a policy is meant to be stricter than nginx on the rest.
const PATHS = [
  '/',
  '/a/',
  '/a/x',
  '/a/y',
  '/a/b/',
  '/a/b/x',
  '/a/b/x.php',
  '/a/x.php',
  '/a/x.css',
  '/a/b/c/y',
  '/ab',
  '/ab/x.css',
  '/login',
  '/s/x.css',
  '/s/x.php',
  '/s/t/x.php',
  '/s/t/y',
  '/x.php',
  '/v1/x',
  '/v2/x.css',
];
const HOSTS = [
  'one.test',
  'two.test',
  'a.one.test',
  'www.two.test',
  'www.one.test',
  'n7.test',
  'other.test',
];
const CLIENTS = [
  '10.0.0.1',
  '10.1.0.1',
  '10.1.2.3',
  '192.0.2.1',
  '192.0.2.9',
  '2001:db8::1',
  '2001:db8::2',
];
const LOCATIONS = [
  '/',
  '/a/',
  '/a/b/',
  '/a/b/c/',
  '/ab',
  '/s/',
  '/s/t/',
  '= /login',
  '= /a/y',
  '= /s/x.php',
  '~ \\.php$',
  '~* \\.(css|js)$',
  '~ ^/v\\d/',
  '~ ^/a/b/',
];
const NESTED = { '/a/': ['= /a/x.css', '~ \\.php$', '/a/b/x'], '/s/': ['~ \\.css$', '/s/t/y'] };
const NAMES = ['one.test', 'two.test', '*.one.test', 'www.*', '~^n\\d+\\.test$'];
const KEYS = [
  '$binary_remote_addr',
  '$binary_remote_addr',
  '$remote_addr',
  '$http_x_team',
  '$arg_k',
  '$cookie_sid',
  '$host',
  '$server_name',
  '$uri',
  '$binary_remote_addr$uri',
  '$http_x_team:$arg_k',
  'all',
  '$outsider',
  '$crawler',
  '$writer',
  '$team_or_address',
  '$stranger',
  '$tiered',
  '$posting',
];

const tables = (pick) => `
  geo $network { default 0; 10.0.0.0/8 1; 10.1.0.0/16 ${pick(0, 2)}; 10.1.2.3 ${pick(0, 1)}; 2001:db8::2 1; }
  map $network $outsider { 0 $binary_remote_addr; default ""; }
  map $http_user_agent $bot { default 0; ${pick('', 'GoodBot 0;')} ~*bot 1; ~^curl/ ${pick(1, 2)}; }
  map $bot $crawler { 1 $binary_remote_addr; 2 tools; }
  map $request_method $writer { ${pick('POST $remote_addr;', '~^P $remote_addr;', 'default $remote_addr; GET "";')} }
  map $http_x_team $team_or_address { "" $binary_remote_addr; default $http_x_team; }
  map "$bot:$network" $stranger { "${pick('0:0', '1:0', '0:1')}" $binary_remote_addr; }
  map $arg_k $tiered { default $binary_remote_addr; Gold ""; }
  map "$request_method:$uri" $posting { ~^POST:/a/ $binary_remote_addr; }`;

export function drawing(draw) {
  const pick = (...choices) => choices[draw(choices.length)];
  const some = (choices, most) => [
    ...new Set(Array.from({ length: draw(most + 1) }, () => pick(...choices))),
  ];
  return { pick, some };
}

/** The inside of an http block, for an address to listen on. At 1r/m no token comes back during a test. */
export function randomConfig(draw, upstream) {
  const { pick, some } = drawing(draw);
  const zones = Array.from({ length: 1 + draw(4) }, (_, i) => ({
    name: `z${i}`,
    key: pick(...KEYS),
    burst: pick('', 'burst=1 nodelay', 'burst=3 nodelay', 'burst=2 delay=2', 'burst=6 nodelay'),
  }));
  const uses = (list) =>
    list.map(({ name, burst }) => `limit_req zone=${name} ${burst};`).join(' ');
  const limits = () => (draw(2) ? uses(some(zones, 2)) : '');
  const body = () =>
    pick(
      ...Array(8).fill(`${limits()} proxy_pass ${upstream};`),
      `limit_req zone=trial; limit_req_dry_run on; proxy_pass ${upstream};`,
      'try_files /none @app;',
      `${limits()} return 410;`,
    );
  const location = (head, isNested) => {
    const inner = isNested ? [] : some(NESTED[head] ?? [], NESTED[head] ? 2 : 0);
    const modifier = head.startsWith('/') && draw(4) === 0 ? '^~ ' : '';
    const own = inner.length > 0 ? `${limits()} proxy_pass ${upstream};` : body();
    return `location ${modifier}${head} { ${own} ${inner.map((each) => location(each, true)).join(' ')} }`;
  };
  const names = some(NAMES, 3);
  const fallback = draw(names.length + 1);
  const servers = (names.length > 0 ? names : ['_']).map(
    (
      name,
      i,
    ) => `server { listen ADDRESS ${i === fallback ? 'default_server' : ''}; server_name ${name}; ${limits()}
      location @app { ${limits()} proxy_pass ${upstream}; }
      location / { ${limits()} proxy_pass ${upstream}; }
      ${some(LOCATIONS.slice(1), 6)
        .map((head) => location(head))
        .join('\n')}
    }`,
  );
  const text = `access_log off; set_real_ip_from 127.0.0.1; set_real_ip_from 10.0.0.1;
    real_ip_header X-Forwarded-For; real_ip_recursive on;
    ${tables(pick)}
    ${zones.map(({ name, key }) => `limit_req_zone ${key} zone=${name}:64k rate=1r/m;`).join('\n')}
    limit_req_zone $binary_remote_addr zone=trial:64k rate=1r/m;
    ${pick('', 'limit_req_status 429;', 'limit_req_status 418;')} ${draw(3) ? uses(some(zones, 3)) : ''}
    ${servers.join('\n')}`;
  return (address) => text.replaceAll('ADDRESS', address);
}

export function randomRequest(draw) {
  const { pick } = drawing(draw);
  const headers = {
    host: pick(...HOSTS),
    'x-forwarded-for': pick(...CLIENTS) + pick('', '', ', 10.0.0.1'),
    'user-agent': pick(undefined, 'Firefox', 'goodbot', 'AnyBot/2', 'curl/8'),
    'x-team': pick(undefined, 'red', 'blue'),
    cookie: pick(undefined, 'sid=1', 'a=b; sid=2'),
  };
  return {
    path: pick(...PATHS) + pick('', '', '?k=1', '?k=gold'),
    method: pick('GET', 'GET', 'HEAD', 'POST', 'PUT'),
    headers: Object.fromEntries(Object.entries(headers).filter(([, value]) => value)),
  };
}
