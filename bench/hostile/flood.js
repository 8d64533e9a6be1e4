// Usage: flood.js PORT SECONDS. Sends every kind of costly request at once, from 127.0.0.1.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, constants, gzipSync } from 'node:zlib';

const [port, seconds] = process.argv.slice(2).map(Number);
/** The time over which the 17,000 connections that stay are opened. */
const OPENING_MS = 1000 * Number(process.env.OPENING_SECONDS ?? 15);
const MIB = 2 ** 20;
const sent = {};

const post = (path, length, headers = '') =>
  `POST ${path} HTTP/1.1\r\nhost: a\r\n${headers}content-length: ${length}\r\n\r\n`;
const coded = (coding, body, path = '/signup') => [
  post(path, body.length, `content-encoding: ${coding}\r\n`),
  body,
];
const chunked = (path) => `POST ${path} HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n`;
const params = { [constants.BROTLI_PARAM_LGWIN]: 24, [constants.BROTLI_PARAM_QUALITY]: 5 };
const bomb = brotliCompressSync(Buffer.alloc(16 * MIB, ' '), { params });
const spaces = Buffer.alloc(31 * MIB, ' ');
const tinyChunks = Buffer.from('1\r\nx\r\n'.repeat(100_000));
const longList = gzipSync(`{"${'\ufdfa'.repeat(16)}":[${'0,'.repeat(520_000)}0]}`);
const stream = JSON.stringify({ previous_response_id: 'r', input: 'hi', stream: true });
const filePart = '--b\r\ncontent-disposition: form-data; name="f"; filename="f"\r\n\r\n';
const multipart = 'content-type: multipart/form-data; boundary=b\r\n';

/** What each connection sends, and how many there are. One that `stays` is not opened again. */
const FLOODS = {
  'Brotli bodies': { count: 60, bytes: coded('br', bomb) },
  'Brotli forms': { count: 60, bytes: coded('br', bomb, '/files') },
  'large bodies': { count: 24, bytes: [post('/signup', spaces.length + 1), spaces], stays: true },
  'endless logins': { count: 9950, bytes: [`${post('/login', 100)}{`], stays: true },
  'endless sign-ups': { count: 2000, bytes: [`${post('/signup', 100)}{`], stays: true },
  'endless heads': {
    count: 5000,
    bytes: [`GET / HTTP/1.1\r\nx: ${'x'.repeat(65_000)}`],
    stays: true,
  },
  'refused tiny chunks': { count: 8, bytes: [chunked('/closed')], repeats: tinyChunks },
  'admitted tiny chunks': { count: 8, bytes: [chunked('/upload')], repeats: tinyChunks },
  'long lists': { count: 4, bytes: coded('gzip', longList) },
  'long queries': { count: 4, bytes: [post(`/signup?${'a%41=1;'.repeat(8500)}`, 0)] },
  'long paths': { count: 4, bytes: [post(`/${'a%2f..;/'.repeat(1000)}`, 0)] },
  'dropped streams': { count: 10, bytes: [post('/v1/responses', stream.length), stream] },
  'jobs given up': { count: 10, bytes: [post('/jobs', 0)], patienceMs: 250 },
  uploads: {
    count: 3,
    bytes: [
      post('/files', filePart.length + 2 * spaces.length + 9, multipart),
      filePart,
      spaces,
      spaces,
      '\r\n--b--\r\n',
    ],
  },
};

async function send(name, { bytes, repeats, stays, patienceMs }) {
  const socket = connect({ port, host: '127.0.0.1', allowHalfOpen: Boolean(repeats) });
  const closed = new Promise((resolve) => socket.on('close', resolve).on('error', () => {}));
  socket.on('data', () => stays || repeats || socket.destroy());
  await once(socket, 'connect').catch(() => {});
  sent[name] = (sent[name] ?? 0) + 1;
  for (const piece of bytes) socket.write(piece);
  if (repeats) socket.on('drain', () => socket.write(repeats)).write(repeats);
  if (patienceMs) setTimeout(() => socket.destroy(), patienceMs);
  return { closed };
}

for (const [name, flood] of Object.entries(FLOODS)) {
  const again = async () => {
    for (;;) await Promise.all([(await send(name, flood)).closed, sleep(100)]);
  };
  const openAll = async () => {
    const [start, everyMs] = [performance.now(), OPENING_MS / flood.count];
    for (let i = 0; i < flood.count; i++) {
      const earlyMs = start + i * everyMs - performance.now();
      if (earlyMs > 5) await sleep(earlyMs);
      send(name, flood);
    }
  };
  if (flood.stays) openAll();
  else for (let i = 0; i < flood.count; i++) again();
}
await sleep(seconds * 1000);
console.log(JSON.stringify(sent));
process.exit();
