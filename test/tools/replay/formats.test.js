import { describe, expect, test } from 'vitest';
import { readLogFormat } from '../../../src/tools/replay/input/template.ts';
import { combined, iso, NOON, read } from './logs.js';

const EXPECTED = ['0 192.0.2.1 GET /a?b=1', '5 2001:db8::1 POST /login'];
const REQUESTS = [
  { at: 0, ip: '192.0.2.1', socket: '192.0.2.1:5100', method: 'GET', target: '/a?b=1' },
  { at: 5, ip: '2001:db8::1', socket: '[2001:db8::1]:5101', method: 'POST', target: '/login' },
];

const clf = ({ at, ip, method, target }, late = 0) =>
  combined(at + late, ip, `${method} ${target}`);
const stampOf = (request) => /\[(\S+)/.exec(clf(request))[1];
const istio = ({ at, socket, method, target }, cluster = 'inbound|80||') =>
  `[${iso(at)}] "${method} ${target} HTTP/1.1" 200 - via_upstream - "-" 0 5 2000 9 "-" "curl/8" "id" "api.test" "10.0.0.2:80" ${cluster} 127.0.0.6:4 10.0.0.2:80 ${socket} - default`;
const decision = ({ at, ip, method, target }) => ({
  ...{ level: 'info', msg: 'request', log: 'all', arrivedAt: iso(at), requestId: 'r' },
  ...{ address: ip, method, path: target, limits: [], durationMs: 2000 },
});

/** Each writes a request that lasted 2 s. */
const WRITERS = {
  traefik: (r) => `${clf(r)} 7 "api@docker" "http://10.0.0.2:80" 2000ms`,
  'ingress-nginx': (r) => `${clf(r, 2)} 90 2.000 [default-api-80] [] 10.0.0.2:80 5 2.000 200 id`,
  istio: (r) => `${istio(r)}\n${istio({ ...r, socket: '10.0.0.2:9' }, 'outbound|80||db')}`,
  haproxy: (r) =>
    `${r.ip}:5100 [${stampOf(r)}.000] web~ api/one 0/0/1/-1/+2000 200 9 - - ---- 1/1/0/0/0 0/0 {a b|c} "${r.method} https://api.test${r.target} HTTP/2.0"`,
  alb: ({ at, ip, method, target }) =>
    `h2 ${iso(at + 2)} app/api/1 ${ip}:5100 - -1 -1 -1 503 - 9 9 "${method} https://api.test:443${target} HTTP/2.0" "curl/8" AES TLSv1.3 - "Root=1" "api.test" "-" -1 ${iso(at)} "forward" "-" "-"`,
  cloudfront: ({ at, ip, method, target }) =>
    `#Version: 1.0\n#Fields: date time x-edge-location c-ip cs-method cs-uri-stem cs-uri-query time-taken\n${[
      ...iso(at + 2)
        .slice(0, 19)
        .split('T'),
      'AMS1',
      ip,
      method,
      ...`${target}?-`.split('?', 2),
      '2.000',
    ].join('\t')}`,
  iis: ({ at, ip, method, target }) =>
    `#Software: Microsoft Internet Information Services 10.0\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken\n${iso(
      at + 2,
    )
      .slice(0, 19)
      .replace(
        'T',
        ' ',
      )} 10.0.0.2 ${method} ${`${target}?-`.split('?', 2).join(' ')} 443 - ${ip} Mozilla/5.0+(X11) - 200 0 0 2000`,
  uwsgi: ({ at, ip, method, target }) =>
    `[pid: 7|app: 0|req: 1/1] ${ip} () {40 vars in 741 bytes} [Thu Mar 14 ${iso(at).slice(11, 19)} 2030] ${method} ${target} => generated 5 bytes in 2000 msecs${at ? ' via sendfile()' : ''} (HTTP/1.1 200) 7 headers in 241 bytes (1 switches on core 0)`,
  'traefik, as JSON': ({ at, ip, method, target }) => ({
    ...{ ClientHost: ip, RequestMethod: method, RequestPath: target, DownstreamStatus: 200 },
    ...{ Duration: 2e9, StartUTC: iso(at), time: iso(at + 2), level: 'info', msg: '' },
  }),
  'envoy, as JSON': ({ at, socket, method, target }) => ({
    ...{ start_time: iso(at), method, 'x-envoy-origin-path': target, duration: 2000 },
    ...{ downstream_remote_address: socket, response_code: 200, response_flags: '-' },
  }),
  cloudflare: ({ at, ip, method, target }) => ({
    ...{ ClientIP: ip, ClientRequestMethod: method, ClientRequestURI: target },
    EdgeStartTimestamp: (NOON + at * 1000) * 1e6,
    EdgeEndTimestamp: iso(at + 2),
  }),
  kong: ({ at, ip, method, target }) => ({
    ...{ started_at: NOON + at * 1000, client_ip: ip, request: { method, uri: target } },
    latencies: { request: 2000 },
  }),
  weirgate: decision,
};

const linesBy = (write) =>
  REQUESTS.map((each) => write(each)).flatMap((line) =>
    typeof line === 'string' ? line.split('\n') : JSON.stringify(line),
  );
const docker = (log, stream = 'stdout') => JSON.stringify({ log, stream, time: iso(99) });

const WRAPPERS = {
  nothing: (line) => line,
  Docker: (line) => docker(`${line}\n`),
  containerd: (line) => `${iso(99)} stdout F ${line}`,
  'containerd, in parts': (line) =>
    `${iso(99)} stdout P ${line.slice(0, 20)}\n${iso(99)} stderr F ready\n${iso(99)} stdout F ${line.slice(20)}`,
  kubectl: (line) => `[pod/api-1/proxy] ${iso(99)} ${line}`,
  Compose: (line) => `\x1b[36mweb-1  |\x1b[0m ${line}`,
  syslog: (line) => `Mar  4 12:00:00 web proxy[7]: ${line}`,
  rsyslog: (line) => `${iso(99)} web proxy: ${line}`,
  'RFC 5424': (line) => `<134>1 ${iso(99)} web proxy 7 - [meta a="b"] ${line}`,
  journald: (line) => JSON.stringify({ MESSAGE: line, _PID: '7' }),
};

describe.each(Object.entries(WRITERS))('%s', (name, write) => {
  test.each(Object.entries(WRAPPERS))('inside %s', async (_, wrap) => {
    const log = await read(
      linesBy(write).map((line) => wrap(line)),
      { wants: ['duration'] },
    );
    expect(log).toMatchObject({
      brief: EXPECTED,
      entries: [{ durationMs: 2000 }, { durationMs: 2000 }],
      files: [{ format: name.split(',')[0] }],
      unreadable: { count: 0 },
    });
  });
});

test("a classic load balancer's own time is not taken for a wrapper", async () => {
  const write = ({ at, ip, method, target }) =>
    `${iso(at)} api ${ip}:5100 10.0.0.2:80 0.1 0.1 0.1 200 200 0 9 "${method} http://api.test:80${target} HTTP/1.1" "curl/8" - -`;
  expect((await read(linesBy(write))).brief).toEqual(EXPECTED);
});

test('a line that Docker cut is joined', async () => {
  const line = combined(0, '192.0.2.1', `GET /${'a'.repeat(20_000)}`);
  const { entries } = await read([
    docker(line.slice(0, 16_384)),
    docker(`${line.slice(16_384)}\n`),
  ]);
  expect(entries.map(({ target }) => target.length)).toEqual([20_001]);
});

test.each(['nothing', 'Docker', 'syslog'])(
  'a decision log inside %s may begin with many other lines',
  async (wrapper) => {
    const other = JSON.stringify({ level: 'warn', time: iso(0), msg: 'slow', url: 'http://up' });
    const lines = [...Array(3000).fill(other), ...linesBy(decision)].map(WRAPPERS[wrapper]);
    expect(await read(lines)).toMatchObject({ brief: EXPECTED, unreadable: { count: 0 } });
  },
);

test('the peer that Envoy adds to X-Forwarded-For is no further hop', async () => {
  const row = {
    ...WRITERS['envoy, as JSON'](REQUESTS[0]),
    'x-forwarded-for': '203.0.113.9,192.0.2.1',
  };
  const { entries } = await read([JSON.stringify(row)], { wants: ['header:x-forwarded-for'] });
  expect(entries).toMatchObject([{ peer: { text: '192.0.2.1' }, forwardedFor: '203.0.113.9' }]);
});

test("Kong's consumer and headers are read", async () => {
  const row = { ...WRITERS.kong(REQUESTS[0]), consumer: { username: 'ann' } };
  row.request.headers = { 'x-team': 'red' };
  const { entries } = await read([JSON.stringify(row)], { wants: ['header:x-team'] });
  expect(entries).toMatchObject([{ extras: { key: 'ann' }, headers: ['x-team', 'red'] }]);
});

describe('--format', () => {
  test.each([
    [
      '$host - $remote_addr - $remote_user [$time_local] "$request"',
      (r) => `api.example.com - ${clf(r)}`,
    ],
    [
      `log_format mine '$time_iso8601 $remote_addr '\n '$request_method $scheme://$host$uri$is_args$args $status';`,
      ({ at, ip, method, target }) => `${iso(at)} ${ip} ${method} https://api.test${target} 200`,
    ],
    [
      '$msec\\t$http_user_agent\\t$remote_addr|$request|$request_time',
      ({ at, ip, method, target }) =>
        `${NOON / 1000 + at + 2}.000\ta b\t${ip}|${method} ${target} HTTP/1.1|2.000`,
    ],
  ])('%s', async (format, write) => {
    const lines = linesBy(write).map(WRAPPERS.Docker);
    expect((await read(lines, { logFormat: readLogFormat(format) })).brief).toEqual(EXPECTED);
  });

  test('says so when it does not fit, or when the shell took its variables', async () => {
    await expect(read([combined(0)], { logFormat: '$msec|$remote_addr' })).rejects.toThrow(
      /--format/,
    );
    expect(() => readLogFormat(' - [] ')).toThrow(/single quotes/);
  });
});

test("IIS's headers get their spaces back, whichever fields it logs", async () => {
  const { entries, files } = await read(
    [
      '#Software: Microsoft Internet Information Services 10.0',
      '#Fields: date time c-ip cs(User-Agent) X-Forwarded-For',
      '2030-03-14 12:00:00 10.0.0.9 Mozilla/5.0+(X11) 192.0.2.1,+192.0.2.2',
    ],
    { wants: ['header:user-agent', 'header:x-forwarded-for'] },
  );
  expect(files[0].format).toBe('iis');
  expect(entries[0].forwardedFor).toBe('192.0.2.1, 192.0.2.2');
  expect(entries[0].headers).toContain('Mozilla/5.0 (X11)');
});

test('lines with bars or commas are no table, and --format reads them', async () => {
  const lines = [1, 2, 3].map(
    (i) => `[pid: 7|req: ${i}] 192.0.2.1 [Mon Mar  4 12:00:0${i} 2030] GET /a,b`,
  );
  await expect(read(lines)).rejects.toThrow(/no known format: describe its lines with --format/);
  const logFormat = '[$_] $remote_addr [$time_local] $request_method $request_uri';
  expect((await read(lines, { logFormat })).from).toBe('2030-03-04T12:00:01.000Z');
});
