import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { seededDraws } from '../../support/random.js';
import { combined, iso, NOON, read } from './logs.js';

describe('two requests read the same from', () => {
  const EXPECTED = ['0 192.0.2.1 GET /a?b=1', '5 2001:db8::1 POST /login'];
  const rows = [
    [0, '192.0.2.1', 'GET', '/a?b=1'],
    [5, '2001:DB8:0::1', 'POST', '/login'],
  ];
  const lines = rows.map(([at, ip, method, path]) => combined(at, ip, `${method} ${path}`));
  const csv = (delimiter, header = ['timestamp', 'ip', 'method', 'path']) =>
    [header, ...rows.map(([at, ...rest]) => [iso(at), ...rest])].map((row) => row.join(delimiter));
  const envoy = (middle) =>
    rows.map(
      ([at, ip, method, path]) =>
        `[${iso(at)}] "${method} ${path} HTTP/2" 200 - ${middle}0 5 12 11 "10.0.0.1,${ip}" "curl" "id" "api" "10.0.0.2:80"`,
    );

  test.each(
    Object.entries({
      combined: lines,
      common: lines.map((line) => line.replace(' "-" "curl/8"', '')),
      'a line cut short': lines.map((line) => line.slice(0, -1)),
      'a virtual host': lines.map((line) => `api.test:443 ${line}`),
      'another zone': lines.map((line) =>
        line.replace(':12:00', ':06:30').replace('+0000', '-0530'),
      ),
      'a BOM, CRLF and blank lines': `\ufeff${lines.join('\r\n\r\n')}`,
      'two spaces before the request': lines.map((line) => line.replace('] "', ']  "')),
      'a user whose name has a space': lines.map((line) => line.replace('- - ', '- Ann Lee ')),
      'a rotated file with only its notice': {
        files: [['Mar 14 00:00:00 web newsyslog[9]: logfile turned over'], lines],
      },
      'a file that was truncated while open': '\0'.repeat(5000) + lines.join('\n'),
      "nginx's errors among them": ['2030/03/14 12:00:00 [error] 7#7: request: "GET /"', ...lines],
      "PowerShell's UTF-16": Buffer.from(`\ufeff${lines.join('\r\n')}`, 'utf16le'),
      'colours and no-break spaces': [
        lines[0],
        `\x1b[32m${lines[1].replace(' ', '\u00a0')}\x1b[0m`,
      ],
      'CR alone': lines.join('\r'),
      gzip: Buffer.concat(lines.map((line) => gzipSync(`${line}\n`))),
      'rotated files, newest first': { files: ['', [lines[1]], gzipSync(lines[0])] },
      'lines out of order': lines.toReversed(),
      Envoy: envoy(''),
      Istio: envoy('via_upstream - "-" '),
      Caddy: rows.map(([at, remote_ip, method, uri]) =>
        JSON.stringify({
          ts: NOON / 1000 + at + 0.25,
          duration: 0.25,
          request: { remote_ip, method, uri },
        }),
      ),
      "nginx's JSON": rows.map(([at, remote_addr, request_method, request_uri]) =>
        JSON.stringify({ time_iso8601: iso(at), remote_addr, request_method, request_uri }),
      ),
      "nginx's JSON, with end times and request lines": rows.map(([at, remote_addr, ...request]) =>
        JSON.stringify({
          msec: `${NOON / 1000 + at + 2}.500`,
          request_time: '2.500',
          remote_addr,
          request: `${request.join(' ')} HTTP/1.1`,
        }),
      ),
      "Caddy's, among its other messages": rows.flatMap(([at, remote_ip, method, uri]) =>
        ['http.log.error', 'http.log.access.log0']
          .map((logger) =>
            JSON.stringify({
              logger,
              ts: NOON / 1000 + at + 61.5,
              duration: '1m1.5s',
              request: { remote_ip, method, uri },
            }),
          )
          .concat('{"msg":"serving"}'),
      ),
      'CSV with the date apart': csv(',', ['date', 'time', 'ip', 'method', 'path']).map((row) =>
        row.replace(/(?<=\d)T/, ','),
      ),
      CSV: csv(','),
      'CSV with a BOM and quotes': `\ufeff"${csv('","').join('"\r\n"')}"`,
      'CSV with semicolons, capitals and a title': [
        'Calls, March',
        '',
        ...csv(';', ['TIMESTAMP', 'Client IP', 'Method', 'Path']),
        ';;;',
      ],
      'CSV with tabs, and its header again': [...csv('\t'), csv('\t')[0]],
    }),
  )('%s', async (_, contents) => {
    expect(await read(contents)).toMatchObject({ brief: EXPECTED, unreadable: { count: 0 } });
  });

  test('JSON whose fields are named', async () => {
    const log = rows.map(([at, who, method, path]) =>
      JSON.stringify({ at: NOON + at * 1000, by: { who }, method, path }),
    );
    expect((await read(log, { fields: { time: 'at', key: 'by.who' } })).brief).toEqual(EXPECTED);
  });
});

test.each([
  ['2030-03-14 12:00:01.2509990'],
  ['2030-03-14T13:00:01,25+01'],
  ['2030/03/14 12:00:01.25 UTC'],
  ['14.03.2030 12:00:01.250'],
  ['3/14/30 12:00:01.25 PM'],
  ['Mar 14, 2030 @ 12:00:01.250'],
  ['Thu, 14 Mar 2030 12:00:01.25 GMT'],
  ['2030-03-14 08:00:01.25', { timezone: 'America/New_York' }],
  [`${NOON / 1000 + 1}.25`],
  [`${NOON + 1250}999999`],
])('the time %s', async (time, options) => {
  const { entries } = await read(['time;cost', `${time};1`], options);
  expect(entries[0].time - NOON).toBe(1250);
});

test('the hour that comes twice is read twice', async () => {
  const clock = ['01:50', '02:10', '02:35', '02:55', '02:05', '02:30', '02:55', '03:10'];
  const log = ['time,ip', ...clock.map((time) => `2030-10-27 ${time},a`)];
  const { entries } = await read(log, { timezone: 'Europe/Paris' });
  const minutes = entries.map(({ time }) => (time - Date.UTC(2030, 9, 27)) / 60_000);
  expect(minutes).toEqual([-10, 10, 35, 55, 65, 90, 115, 130]);
});

test('a cost is a whole number, with or without thousands separators', async () => {
  const costs = ['７', '"1,200"', '3.0', '9.1E+01', '1.200', '-1', ''].map(
    (cost) => `${iso(0)},${cost}`,
  );
  const { entries, unreadable } = await read(['time,Tokens', '', ...costs], {
    fields: { cost: 'tokens' },
  });
  expect(entries.map(({ extras }) => extras.cost)).toEqual([7, 1200, 3, 91]);
  expect(unreadable.examples.map(({ line }) => line)).toEqual([7, 8, 9]);
});

test('unreadable and late lines are counted and shown, and one wrong date does no harm', async () => {
  const { brief, unreadable, late } = await read([
    combined(500),
    'noise',
    combined(9e7),
    combined(501),
    combined(502, '192.0.2.1', '\\x16\\x03'),
    combined(100),
    'x'.repeat(2 ** 21),
    combined(400),
  ]);
  expect(brief.map((text) => Number.parseInt(text, 10))).toEqual([400, 500, 501, 9e7]);
  expect(unreadable.examples.map(({ line }) => line)).toEqual([2, 5, 7]);
  expect(late).toMatchObject({
    count: 1,
    examples: [{ line: 6, reason: 'it is 401 s out of order' }],
  });
});

test('long logs of two servers are merged in order', async () => {
  const logOf = (offset) =>
    Array.from({ length: 20_000 }, (_, i) => combined(2 * i + offset - (i % 7) * 10));
  const { entries, late } = await read({ files: [logOf(1), logOf(0)] });
  expect([entries.length, late.count]).toEqual([40_000, 0]);
  expect(entries.every(({ time }, i) => i === 0 || time >= entries[i - 1].time)).toBe(true);
});

test.each([
  [['Once upon a time', 'there was no log'], /no known format.*Once upon/],
  ['\n\n', /the log is empty/],
  [Buffer.from(combined(0), 'utf16le'), /UTF-16/],
  [Buffer.from('PK\x03\x04\0\0'), /not text/],
  [gzipSync(combined(0)).subarray(0, 30), /gzip data is damaged/],
  ['[{"time": 1}]', /one object on each line/],
  [['when,who', `${iso(0)},a`], /name its time with --time. It has: when, who/],
  [['time,ip', '46095.416712963,a'], /In a spreadsheet, format it as yyyy-mm-dd/],
  [['time,ip', '01/02/2030 10:00,a'], /01\/02\/2030 may have its day or its month first/],
  [['time,ip', '45000,a'], /1 of 1 lines cannot be read:\n.*:2: its time.*\n.*--time/],
  [[combined(0).replace(/^/, 'api.example.com - ')], /no known format.*--format/],
  [[combined(0).replace(/^/, '10.0.0.1 ')], /no known format.*--format/],
  [[combined(0, 'api.example.com')], /not an IP address.*\n.*--format.*--key remote_addr/],
  [[combined(0, '-')], /names no client.*\n.*--field address=/],
  [[combined(0), 'noise', 'more noise'], /2 of 3 lines cannot be read/],
  [
    Array.from({ length: 12 }, (_, i) => `${combined(i, '10.0.0.1')} "192.0.2.${i}"`),
    /through a proxy, 10.0.0.1.*trustedProxies.*--field address=x_forwarded_for/,
  ],
  [['time,ip', '2030-02-30 10:00,a'], /its time cannot be read/],
  [['time,ip', '25/01/02 10:00,a'], /dmy, mdy or ymd/],
  [['time,ip', `${iso(0)},"cut`, `${iso(1)},a`, `${iso(2)},"b"`], /quote at or after line 2/],
  [['time,ip'], /no requests/],
  [['time,method,path', `${iso(0)},,/a`, `${iso(0)},GET,`], /2 of 2 lines cannot be read/],
  [['time,ip', `${iso(0)},a`, `${iso(0)},"b`], /quote at or after line \d is never closed/],
  [Array.from({ length: 50 }, (_, i) => combined(-100 * i)), /newest first/],
])('a file that cannot be replayed names the cause, %#', async (contents, message) => {
  await expect(read(contents)).rejects.toThrow(message);
});

test('within a second, requests go by time, and at one time by file and line', async () => {
  const newer = ['time,ip', `${iso(1.5)},d`, `${iso(1.1)},a`, `${iso(1.5)},e`];
  const older = ['time,ip', `${iso(0)},first`, `${iso(1.5)},b`, `${iso(1.5)},c`];
  const { entries } = await read({ files: [newer, older] });
  expect(entries.map(({ peer }) => peer.text)).toEqual(['first', 'a', 'b', 'c', 'd', 'e']);
});

test('lines of many batches come out in time order, and ties in the order of their lines', async () => {
  const draw = seededDraws(11);
  const lines = Array.from({ length: 9000 }, (_, i) => ({
    second: (i >> 6) + draw(60),
    address: draw(4) ? `203.0.${draw(256)}.${draw(256)}` : `2001:db8::${1 + draw(9)}`,
    request: `${draw(3) ? 'GET' : 'PUT'} /${i}`,
  }));
  const log = lines.map(({ second, address, request }) => combined(second, address, request));
  const expected = lines
    .toSorted((a, b) => a.second - b.second)
    .map(({ second, address, request }) => `${second} ${address} ${request}`);
  expect((await read(log)).brief).toEqual(expected);
  expect((await read(gzipSync(log.join('\n'), { level: 0 }))).brief).toEqual(expected);
});
