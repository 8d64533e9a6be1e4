// Random nginx configurations that differ in where requests go and in what keeps them out.

import { drawing } from './random-nginx.js';

const PATHS =
  `/ /x /a/ /a/x /A/x /a/b/ /a/b/x /a/B/x /a/x.php /a/x%20y /ab /ab/x /abc /login /login/
  /LOGIN /s/ /s/x /s/x.php /s/.git /x.php /x.PHP /v1/x /old/x /%61/x //a/x
  /a /a/b /s /v1 /V1/x /AB /ab/ /x/../a/x /a/../x /a%2Fx /login;x /x.php%0a /a/x.php%0A`.split(
    /\s+/,
  );
const NAMES = ['one.test', 'two.test', '*.one.test', 'www.*', '~^n\\d+\\.test$'];
const HOSTS =
  `one.test ONE.test one.test. one.test:8080 two.test a.one.test www.one.test www.two.test
  n7.test private.test foreign.test 192.0.2.7`.split(/\s+/);
const PREFIXES = ['/a/', '/a/b/', '/s/', '/ab'];
const LOCATIONS = [...PREFIXES, '^~ /v1/', '= /login', '~ \\.php$', '~ /\\.'];

// nginx lets these requests in, but the importer cannot know that.
const UNKNOWN = ['ancient_browser Lynx;', 'userid_name visitor;'];
const CARRIED_GUARDS = [
  'deny all;',
  'allow 10.0.0.0/8; deny all;',
  'deny 10.1.0.0/16; allow 10.0.0.0/8; deny 192.0.2.1;',
  'allow all;',
  'auth_basic off;',
  'if ($request_method = POST) { return 405; }',
  'if ($request_method != GET) { return 405; }',
  'if ($http_x_team ~ ^r) { return 403; }',
  'if ($host != one.test) { return 421; }',
];
const LOST_GUARDS = [
  ...UNKNOWN,
  'auth_basic staff; auth_basic_user_file none;',
  'satisfy any; allow 10.0.0.0/8; deny all; auth_basic staff; auth_basic_user_file none;',
  'if ($request_uri ~ k=1) { return 403; }',
  'if ($host = www.one.test) { return 301 https://one.test; }',
  'rewrite ^/old/(.*)$ /a/$1 permanent;',
  'rewrite ^/x$ /login last;',
];

/**
 * Gives the inside of an http block for an address to listen on. `upstreams` are three URLs, of
 * which the last is only for the server on `privateAddress`. Unless `isLossy`, a policy can say it all.
 */
export function randomRoutes(draw, upstreams, privateAddress, isLossy) {
  const { pick, some } = drawing(draw);
  const ifLossy = (...choices) => (isLossy ? choices : []);
  const upstream = () => pick(upstreams[0], upstreams[1]);
  const guard = (odds) => (draw(odds) ? '' : pick(...CARRIED_GUARDS, ...ifLossy(...LOST_GUARDS)));
  const swaps = (path) => [
    `proxy_pass ${upstream()}/;`,
    `proxy_pass ${upstream()}/v2/;`,
    `rewrite ^${path}(.*)$ /new/$1 break; proxy_pass ${upstream()};`,
    `rewrite ^${path}(.*)$ /$1 break; try_files /none @app;`,
  ];
  const content = (head) =>
    pick(
      ...Array(4).fill(`proxy_pass ${upstream()};`),
      ...(/^\/.*\/$/.test(head) ? swaps(head) : []),
      `proxy_set_header Host ${pick('$host', 'inner.test')}; proxy_pass ${upstream()};`,
      `if ($http_x_team = blue) { proxy_pass ${upstream()}; }
        ${pick('', 'if ($arg_k) { expires 1h; }')} proxy_pass ${upstream()};`,
      `if ($request_method = GET) { proxy_pass ${upstream()}; } proxy_pass ${upstream()};`,
      `limit_except GET { deny all; } proxy_pass ${upstream()};`,
      'proxy_pass $chosen;',
      'try_files /none @app;',
      'return 410;',
      ...ifLossy(
        'return 302 /elsewhere;',
        'root none;',
        `internal; proxy_pass ${upstream()};`,
        'if ($arg_k) { expires 1h; } try_files /none @app;',
      ),
    );
  const location = (head) => `location ${head} { ${guard(3)} ${content(head)} }`;
  const site = () => `${guard(4)} location @app { ${guard(6)} proxy_pass ${upstream()}; }
    ${[...(draw(4) ? ['/'] : []), ...some(LOCATIONS, 5)].map(location).join('\n')}`;
  const names = [...new Set([pick(...NAMES), ...some(NAMES, 3)])];
  const fallback = draw(names.length + 1);
  const servers = names.map((name, i) => {
    const inside =
      i === 0
        ? `${site()} location /kept/ { proxy_pass ${upstream()}; }`
        : pick(
            site(),
            site(),
            'return 404;',
            ...ifLossy('return 301 https://one.test$request_uri;'),
          );
    return `server { listen ADDRESS ${i === fallback ? 'default_server' : ''}; server_name ${name};
      ${inside} }`;
  });
  const privateServer = `server { listen ${privateAddress}; server_name ${pick('private.test', ...NAMES)};
    location / { proxy_pass ${upstreams[2]}; } }`;
  servers.splice(draw(servers.length + 1), 0, ...ifLossy(privateServer));
  const text = `access_log off; set_real_ip_from 127.0.0.1; real_ip_header X-Real-IP;
    limit_req_zone all zone=all:64k rate=1r/s; limit_req zone=all burst=999 nodelay;
    map $http_x_team $chosen { default ${upstreams[0]}; red ${upstreams[1]}; }
    ${servers.join('\n')}`;
  return (address) => text.replaceAll('ADDRESS', address);
}

export function randomVisit(draw) {
  const { pick } = drawing(draw);
  const team = pick(undefined, undefined, 'red', 'blue', 'Blue');
  return {
    path: pick(...PATHS) + pick('', '', '?k=1'),
    method: pick('GET', 'GET', 'HEAD', 'POST'),
    headers: {
      host: pick(...HOSTS),
      'x-real-ip': pick('10.0.0.1', '10.1.0.1', '192.0.2.1', '2001:db8::1'),
      ...(team && { 'x-team': team }),
    },
  };
}
