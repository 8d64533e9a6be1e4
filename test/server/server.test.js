import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Resources } from '../../src/server/resources.ts';
import { policyFile } from '../support/files.js';
import { policyText, serveFile, startGateway } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';

const limitedTo = (count, { url }) => ({
  upstream: url,
  limits: { client: { rate: `${count}/day` } },
});
const remainingAt = async ({ url }) => Number((await call(url)).headers['x-ratelimit-remaining']);
const addressOf = (url) => new URL(url).host;

test('a server listens for no signal', async () => {
  const listeners = () =>
    ['SIGTERM', 'SIGINT', 'SIGHUP'].flatMap((name) => process.listeners(name));
  const before = listeners();
  await startGateway({ upstream: (await startUpstream()).url, admin: '127.0.0.1:0' });
  expect(listeners()).toEqual(before);
});

test('a stop frees both ports and the state folder, and a second stop does no more', async () => {
  const policy = { ...limitedTo(5, await startUpstream()), admin: '127.0.0.1:0' };
  const first = await startGateway(policy);
  await call(first.url);
  await Promise.all([first.stop(), first.stop()]);
  expect(first.logs(/^(draining|stopped)/).map(({ msg }) => msg)).toEqual(['draining', 'stopped']);

  const samePorts = { listen: addressOf(first.url), admin: addressOf(first.admin) };
  const second = await serveFile(first.file, samePorts);
  expect(await remainingAt(second)).toBe(3);
});

test('a start that fails closes the admin port that it had opened', async () => {
  const [upstream, taken] = [await startUpstream(), await startUpstream()];
  const earlier = await startGateway({ upstream: upstream.url, admin: '127.0.0.1:0' });
  await earlier.stop();
  const settings = { admin: addressOf(earlier.admin), listen: addressOf(taken.url) };
  const file = policyFile(policyText({ ...limitedTo(5, upstream), ...settings }));
  await expect(serveFile(file)).rejects.toThrow(`cannot listen on ${settings.listen}`);
  await expect(call(earlier.admin, '/healthz')).rejects.toThrow(/ECONNREFUSED/);
});

test('an edit that was reloaded by hand is not reloaded again by the watcher', async () => {
  const upstream = await startUpstream();
  const gateway = await startGateway(limitedTo(5, upstream));
  writeFileSync(gateway.file, policyText(limitedTo(9, upstream)));
  await gateway.reload();
  expect(await remainingAt(gateway)).toBe(8);
  // The watcher reports an edit once the file has been still for 0.8 s.
  await sleep(1500);
  expect(gateway.logs(/^reloaded/)).toHaveLength(1);
});

test('a change of front is refused, and the running policy stays', async () => {
  const gateway = await startGateway(limitedTo(5, await startUpstream()));
  writeFileSync(gateway.file, policyText({ forwardAuth: 'nginx' }));
  await gateway.reload();
  expect(gateway.logs(/has errors/)[0].problems).toEqual([
    expect.stringMatching(/needs a restart/),
  ]);
  expect(await remainingAt(gateway)).toBe(4);
});

test('a reload after a stop changes nothing', async () => {
  const gateway = await startGateway(limitedTo(5, await startUpstream()));
  await gateway.stop();
  await gateway.reload();
  expect(gateway.logs().at(-1).msg).toBe('stopped');
});

test('resources close in reverse, past a failure, which is then thrown', async () => {
  const [resources, closed] = [new Resources(), []];
  resources.add({ close: () => closed.push('first') });
  resources.add({ close: () => Promise.reject(new Error('stuck')) });
  resources.add({ close: () => closed.push('last') });
  await expect(resources.close()).rejects.toThrow('stuck');
  expect(closed).toEqual(['last', 'first']);
});
