// A gateway in front of a provider, with one consumer whose balances a test can read.
import { hashed } from './admin.js';
import { startShop } from './customers.js';
import { call, open, startUpstream } from './http.js';
import { provider } from './provider.js';

const BURST = 1_000_000;
export const budget = (tokens, more) => ({
  rate: '1/30d',
  burst: BURST,
  by: 'tenant',
  tokens,
  ...more,
});
export const messages = [{ role: 'user', content: 'Say hello.' }];

export async function setUp(
  limits = { total: budget('total'), input: budget('input'), output: budget('output') },
  handler = provider,
  more = {},
) {
  const upstream = await startUpstream(handler);
  const shop = await startShop(upstream, {
    upstream: {
      url: upstream.url,
      headers: { Authorization: 'Bearer provider-key' },
      timeout: more.timeout,
    },
    apiKeyIn: ['bearer', 'header:x-api-key', 'header:x-goog-api-key'],
    consumers: { ann: { keys: [hashed('ann-key')], tenant: 'acme' } },
    quotaPath: '/quota',
    limits,
    store: more.store,
    prices: more.prices,
  });
  const optionsFor = (script, headers) => ({
    method: 'POST',
    headers: { 'x-api-key': 'ann-key', 'x-script': JSON.stringify(script ?? {}), ...headers },
  });
  let before = {};
  return Object.assign(shop, {
    upstream,
    post: (path, body, script, headers) =>
      call(shop.url, path, {
        ...optionsFor(script, headers),
        body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
      }),
    begin: (path, body, script) =>
      open(shop.url, path, optionsFor(script)).end(JSON.stringify(body)),
    async spent() {
      const { limits } = (await shop.send('ann-key', '/quota')).json();
      return Object.fromEntries(
        Object.entries(limits).map(([name, { capacity, remaining }]) => [
          name,
          Math.round((capacity - remaining) * (name === 'money' ? 1e6 : 1)) - (before[name] ?? 0),
        ]),
      );
    },
    /** What was spent since this was last called. */
    async charged() {
      const spent = await shop.spent();
      before = Object.fromEntries(
        Object.entries(spent).map(([name, tokens]) => [name, tokens + (before[name] ?? 0)]),
      );
      return spent;
    },
  });
}
