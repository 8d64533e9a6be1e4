const { once } = require('node:events');
const { createLimiter } = require('weirgate');
const { loadPolicy } = require('weirgate/policy');
const createApp = require('./app.js');

afterEach(() => jest.useRealTimers());

test.each([
  ['options', () => ({ rate: '1/h' })],
  ['a policy file', async () => ({ policy: await loadPolicy('policy.yaml') })],
])(
  'the app is limited by %s',
  async (_, options) => {
    const server = createApp(await options()).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const status = async () => (await fetch(`http://127.0.0.1:${server.address().port}`)).status;
    const statuses = [await status(), await status()];
    server.close();
    server.closeAllConnections();
    expect(statuses).toEqual([200, 429]);
  },
  60_000,
);

test('fake timers refill a limit', () => {
  jest.useFakeTimers();
  const limiter = createLimiter({ rate: '1/min' });
  expect([limiter.consume('a').allowed, limiter.consume('a').allowed]).toEqual([true, false]);
  jest.advanceTimersByTime(61_000);
  expect(limiter.consume('a').allowed).toBe(true);
});

test('every entry point loads', () => {
  for (const path of Object.keys(require('weirgate/package.json').exports)) {
    expect(Object.keys(require(`weirgate${path.slice(1)}`))).not.toEqual([]);
  }
});
