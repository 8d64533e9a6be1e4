import { setImmediate as tick } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { limitOf } from '../../src/client/options.ts';
import { createFetch } from '../../src/client.ts';
import { memoryStore } from '../../src/index.ts';
import { redisStore } from '../../src/redis.ts';
import { ROOT } from '../support/files.js';
import { atOnce, forThisTest, PATIENT } from '../support/fleet.js';
import { startUpstream } from '../support/http.js';
import { run } from '../support/processes.js';
import { startRedis } from '../support/redis-servers.js';

/** `/open` sends its head and no more, and `/cut` then fails. */
const startVendor = () =>
  startUpstream(({ url, socket }, response) => {
    if (url === '/open') response.write('a');
    else if (url === '/cut') response.write('a', () => socket.end());
    else if (url === '/reset') socket.destroy();
    else if (url === '/moved') response.writeHead(302, { location: '/' }).end();
    else if (url === '/refused') response.writeHead(429, { 'retry-after': '0' }).write('a');
    else response.end(url === '/large' ? Buffer.alloc(2 ** 20) : 'ok');
  });

describe.each([
  ['alone', () => ({})],
  ['on a store', () => ({ store: memoryStore() })],
])('one call at once, %s', (_, sharing) => {
  const clientOf = (options) =>
    createFetch({ concurrency: 1, retries: 0, ...sharing(), ...options });

  test.each([
    ['read', '/large', (response) => response.arrayBuffer()],
    ['cancelled', '/open', (response) => response.body.cancel()],
    ['aborted', '/large', (_, controller) => controller.abort()],
  ])('holds the slot until the body is %s', async (_, path, end) => {
    const { url } = await startVendor();
    let sent = 0;
    const paced = clientOf({ fetch: (...call) => ++sent && fetch(...call) });
    const controller = new AbortController();
    const first = await paced(url + path, { signal: controller.signal });
    const second = paced(url);
    await tick();
    expect(sent).toBe(1);
    await end(first, controller);
    expect(await (await second).text()).toBe('ok');
  });

  test('loses no slot to a failure, a retry, an abort or a short body that nobody reads', async () => {
    const { url } = await startVendor();
    const paced = clientOf({ retries: 1, baseDelay: 1, onRetry: () => paced(url) });
    await expect(paced(`${url}/reset`)).rejects.toThrow('fetch failed');
    await expect((await paced(`${url}/cut`)).text()).rejects.toThrow('terminated');
    await (await paced(`${url}/refused`)).body.cancel();
    await paced(url, { method: 'HEAD' });
    const controller = new AbortController();
    const aborted = paced(url, { signal: controller.signal });
    controller.abort();
    await expect(aborted).rejects.toThrow('aborted');
    expect(await atOnce(3, async () => (await paced(url)).status)).toEqual([200, 200, 200]);
  });
});

test('a response and its clone are as fetch gave them', async () => {
  const { url } = await startVendor();
  const response = await createFetch({ concurrency: 1 })(`${url}/moved`);
  for (const each of [response.clone(), response]) {
    expect([each.url, each.redirected, each.statusText]).toEqual([`${url}/`, true, 'OK']);
    expect(await each.text()).toBe('ok');
  }
});

test('a response that is collected frees its slot', async () => {
  const { url } = await startVendor();
  const code = `
    import { createFetch } from './dist/client.js';
    const paced = createFetch({ concurrency: 1 });
    await paced('${url}/large').then(() => {});
    setInterval(gc, 10);
    console.log(await (await paced('${url}')).text());
    process.exit();`;
  const args = ['--expose-gc', '--input-type=module', '-e', code];
  expect(await run(process.execPath, args, { cwd: ROOT })).toMatchObject({ code: 0, stderr: '' });
});

test('clients on one Redis keep to their slots, and a backlog holds up no other', async () => {
  const redis = await forThisTest(startRedis());
  const open = [];
  const { url, requests } = await startUpstream((_, response) => open.push(response));
  const stores = [1, 2].map(() =>
    redisStore({ url: `redis://${redis.address}`, timeout: PATIENT }),
  );
  onTestFinished(() => Promise.all(stores.map((store) => store.close())));
  const [busy, late] = stores.map((store) => createFetch({ concurrency: 2, store }));
  const often = { interval: 2 };
  await expect.poll(() => stores.every(({ turns }) => turns.isListening), often).toBe(true);
  const places = async () => {
    const [name = 'none'] = await redis.admin.keys('*:line.*');
    return JSON.parse(await redis.admin.get(name))?.places.length;
  };
  const calls = [atOnce(8, () => busy(`${url}/busy`))];
  await expect.poll(async () => [await places(), open.length], often).toEqual([1, 2]);
  calls.push(late(`${url}/late`));
  await expect.poll(places, often).toBe(2);
  for (let answered = 0; answered < 9; answered++) {
    await expect.poll(() => open.length, often).toBe(Math.min(2, 9 - answered));
    open.shift().end('ok');
  }
  await Promise.all(calls);
  expect(requests.slice(2, 4).map(({ url }) => url)).toContain('/late');
});

test('a slow first answer leaves a shared bucket no more in debt than it holds', async () => {
  const store = memoryStore();
  const adjust = store.adjust.bind(store);
  const debts = [];
  store.adjust = (charges) => debts.push(charges[0].cost) && adjust(charges);
  const { url } = await startUpstream((_, response) => setTimeout(() => response.end(), 100));
  const paced = createFetch({ rate: '200/s', burst: 1, store });
  await atOnce(10, () => paced(url));
  expect(Math.max(...debts)).toBe(1);
});

test('a call that finds no slot does not make its client pay for the rate', async () => {
  const store = memoryStore();
  const adjust = vi.spyOn(store, 'adjust');
  const { url } = await startUpstream((_, response) => setTimeout(() => response.end(), 60));
  const options = { rate: '20/s', burst: 1000, concurrency: 1, store };
  // Something else has drawn on the bucket, so this client is not the first to.
  await createFetch({ ...options, fetch: async () => new Response() })(url);
  await store.consume([
    { limit: limitOf('fetch', { rate: '20/s', burst: 1000 }), key: url, cost: 500 },
  ]);
  const paced = createFetch(options);
  await atOnce(2, () => paced(url));
  expect(adjust.mock.calls.filter(([[{ cost }]]) => cost > 0)).toEqual([]);
});

test.each([{}, { 'x-ratelimit-limit-requests': '100' }])(
  'a refusal waits for the spent quota, whose limit is not stated, beside %j',
  async (stated) => {
    const headers = {
      ...stated,
      'x-ratelimit-remaining-requests': '59',
      'x-ratelimit-reset-requests': '16ms',
      'x-ratelimit-remaining-tokens': '0',
      'x-ratelimit-reset-tokens': '1.5s',
    };
    const paced = createFetch({
      jitter: 'none',
      fetch: async () => new Response(null, { status: 429, headers }),
      onRetry: ({ delayMs }) => Promise.reject(Math.round(delayMs)),
    });
    await expect(paced('http://127.0.0.1/')).rejects.toBe(1500);
  },
);

test.each([0, 1.5, 'many', null])('a concurrency of %j is refused', (concurrency) => {
  expect(() => createFetch({ concurrency })).toThrow('concurrency: must be a whole number');
});
