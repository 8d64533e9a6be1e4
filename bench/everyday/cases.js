// Each case starts the server under test and its reference, and says what each is sent.
import assert from 'node:assert/strict';
import { fill, keyOf, start } from '../customers/node.js';
import { startNginx, startWeirgate } from '../gateway/servers.js';
import { addressOf } from '../lib/keys.js';
import { TESTED } from '../lib/processes.js';
import { scratchFile } from '../lib/scratch.js';
import { repeating, requestText, varying } from './requests.js';
import { ISSUED_FOR, newHs256Token, rs256Tokens, SECRET } from './tokens.js';

export const DOWNLOAD_BYTES = 1e6;
const UPLOAD_BYTES = 1e7;
/** More than a gateway serves in one turn. */
const NEW_TOKENS = 60_000;
const CRAWLERS = `AhrefsBot Amazonbot Applebot Baiduspider bingbot Bytespider CCBot ClaudeBot DotBot
  DuckDuckBot facebookexternalhit Googlebot GPTBot MJ12bot PerplexityBot PetalBot SemrushBot Sogou
  Twitterbot YandexBot`.split(/\s+/);

const rate = '1000000000/h';
const PLAIN = { limits: { client: { rate } } };
const WITH_TOKEN = requestText({ headers: ['Authorization: Bearer %s'] });

const times = (length, make) => Array.from({ length }, (_, i) => make(i));
const gateway = (upstream, policy) =>
  startWeirgate(upstream.port, scratchFile(JSON.stringify(policy)));

const besidePlain = async (upstream, policy) => ({
  reference: await gateway(upstream, PLAIN),
  tested: await gateway(upstream, policy),
});

const besideNginx = async (upstream) => ({
  reference: await startNginx(
    TESTED,
    (port) => `
    limit_req_zone $binary_remote_addr zone=client:10m rate=1000000r/s;
    upstream api { server 127.0.0.1:${upstream.port}; keepalive 128; keepalive_requests 100000000; }
    server {
      listen 127.0.0.1:${port};
      client_max_body_size 0; client_body_buffer_size 64k; proxy_request_buffering off;
      proxy_buffer_size 64k; proxy_buffers 8 64k; proxy_max_temp_file_size 0;
      location / {
        limit_req zone=client burst=1000000 nodelay;
        proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";
      }
    }`,
  ),
  tested: await gateway(upstream, PLAIN),
});

/** A token that is not believed is refused, so every 200 is a token verified. */
const byToken = (key) => ({
  jwt: { ...key, ...ISSUED_FOR },
  unknownCallers: 'refuse',
  limits: { user: { rate, by: 'jwt:sub' } },
});

async function bodyField(upstream) {
  const items = times(22, (i) => ({
    sku: `SKU-${1000 + i}`,
    title: 'A plain cotton shirt, in blue',
    quantity: i + 1,
    price: 19.95,
  }));
  const body = JSON.stringify({ items, username: '%s', note: 'Leave it by the door.' });
  const names = times(50_000, (i) => `user-${`${i}`.padStart(5, '0')}`);
  const length = body.replace('%s', names[0]).length;
  const headers = ['Content-Type: application/json', `Content-Length: ${length}`];
  const script = varying(requestText({ headers, body }), names);
  const policy = { limits: { user: { rate, by: 'body:username' } } };
  return { ...(await besidePlain(upstream, policy)), scriptFor: () => script };
}

async function hs256(upstream) {
  const servers = await besidePlain(upstream, byToken({ secret: SECRET }));
  const unseen = () => varying(WITH_TOKEN, times(NEW_TOKENS, newHs256Token), { inTurn: true });
  const forReference = unseen();
  return {
    ...servers,
    scriptFor: (server) => (server === servers.tested ? unseen() : forReference),
  };
}

async function rs256(upstream) {
  const { pem, tokens } = await rs256Tokens(50_000);
  const script = varying(WITH_TOKEN, tokens);
  return {
    ...(await besidePlain(upstream, byToken({ publicKey: scratchFile(pem) }))),
    scriptFor: () => script,
    firstVisits: { text: WITH_TOKEN, rows: tokens },
  };
}

async function decisionLog(upstream) {
  const servers = await besidePlain(upstream, { ...PLAIN, decisionLog: 'all' });
  const script = varying(requestText({ path: '/v1/orders/%s' }), times(50_000, String));
  function check({ requests }) {
    const lines = servers.tested.log.splice(0);
    assert.ok(lines.length >= requests, `${lines.length} lines for ${requests} requests`);
    assert.match(JSON.parse(lines.at(-1)).path, /^\/v1\/orders\/\d+$/);
  }
  return { ...servers, scriptFor: () => script, check };
}

async function download(upstream) {
  const script = repeating(requestText({ path: '/download' }));
  const check = ({ requests, bytes }) => assert.ok(bytes >= requests * DOWNLOAD_BYTES);
  return { ...(await besideNginx(upstream)), scriptFor: () => script, connections: 16, check };
}

async function upload(upstream) {
  const headers = ['Content-Type: application/octet-stream', `Content-Length: ${UPLOAD_BYTES}`];
  const body = 'x'.repeat(UPLOAD_BYTES);
  const script = repeating(requestText({ path: '/upload', headers, body }));
  return { ...(await besideNginx(upstream)), scriptFor: () => script, connections: 4 };
}

/** Each consumer calls from an address of its own, through a load balancer. */
async function consumers(upstream) {
  const settings = {
    trustedProxies: ['127.0.0.1'],
    limits: {
      address: { rate: '1000000/s' },
      consumer: { rate: '100000000/min', by: 'consumer' },
      tenant: { rate: '1000000000/month', algorithm: 'fixed-window', by: 'tenant' },
    },
  };
  const [reference, tested] = [await start(upstream, settings), await start(upstream, settings)];
  const rows = times(100_000, (i) => [keyOf(i + 1), addressOf(i)]);
  await fill(reference, 1);
  await fill(tested, rows.length);
  const text = requestText({ headers: ['X-API-Key: %s', 'X-Forwarded-For: %s'] });
  const [one, all] = [varying(text, rows.slice(0, 1)), varying(text, rows)];
  const scriptFor = (server) => (server === tested ? all : one);
  return { reference, tested, scriptFor, firstVisits: { text, rows } };
}

async function likePatterns(upstream) {
  const like = CRAWLERS.map((name) => `*${name}*`);
  const crawlers = { rate: '1/h', match: { header: { 'User-Agent': { like } } } };
  const servers = await besidePlain(upstream, { limits: { ...PLAIN.limits, crawlers } });
  const crawl = () =>
    fetch(`http://127.0.0.1:${servers.tested.port}/`, { headers: { 'user-agent': 'YandexBot/3' } });
  assert.deepEqual([(await crawl()).status, (await crawl()).status], [200, 429]);
  const browser =
    'User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.%s Safari/537.36';
  const script = varying(requestText({ headers: [browser] }), times(50_000, String));
  return { ...servers, scriptFor: () => script };
}

/** `atLeast` is the target for the speed of each, as a share of its reference's. */
export const CASES = {
  body: { work: 'A 2 kB POST, by a body field', against: 'Plain', atLeast: 0.6, setUp: bodyField },
  hs256: { work: 'HS256 tokens, each new', against: 'Plain', atLeast: 0.6, setUp: hs256 },
  rs256: { work: '50,000 RS256 tokens in use', against: 'Plain', atLeast: 0.7, setUp: rs256 },
  log: { work: '`decisionLog: all`', against: 'Plain', atLeast: 0.7, setUp: decisionLog },
  download: { work: 'A 1 MB download', against: 'nginx', atLeast: 0.9, setUp: download },
  upload: { work: 'A 10 MB upload', against: 'nginx', atLeast: 0.6, setUp: upload },
  consumers: {
    work: '100,000 active consumers, three limits',
    against: 'One consumer',
    atLeast: 0.75,
    setUp: consumers,
  },
  like: { work: '20 `like` patterns', against: 'Plain', atLeast: 0.9, setUp: likePatterns },
};
