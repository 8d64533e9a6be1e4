import { once } from 'node:events';
import { renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadPolicy } from '../../../src/config/load.ts';
import { Gateway } from '../../../src/fronts/gateway/gateway.ts';
import { memoryStore } from '../../../src/index.ts';
import { FrontLog } from '../../../src/observe/front-log.ts';
import { createLogger } from '../../../src/observe/log.ts';
import { HttpServer } from '../../../src/transport/server.ts';
import { certificate, policyFile, tempFolder } from '../../support/files.js';
import { policyText, serveFile, startGateway } from '../../support/gateway.js';
import { call, open, rawSocket, startUpstream } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { spawnGateway, weirgate } from '../../support/processes.js';

const limitedTo = (count, upstream) =>
  policyText({ upstream: upstream.url, limits: { client: { rate: `${count}/day` } } });
const remainingAt = async (url) => Number((await call(url)).headers['x-ratelimit-remaining']);
const reloads = (gateway, count) => expect.poll(() => gateway.logs(/^reloaded/).length).toBe(count);

describe('a reload', () => {
  test('follows an edit and a rename, keeps usage, and survives a bad or missing file', async () => {
    const upstream = await startUpstream();
    const file = policyFile(limitedTo(5, upstream));
    const gateway = await serveFile(file);
    await repeat(3, () => call(gateway.url));

    writeFileSync(file, limitedTo(10, upstream));
    await reloads(gateway, 1);
    expect(await repeat(4, () => remainingAt(gateway.url))).toEqual([6, 5, 4, 3]);

    writeFileSync(file, limitedTo('many', upstream));
    await expect
      .poll(() => gateway.logs(/has errors/)[0]?.problems[0])
      .toMatch(/:4: limits.client.rate/);
    rmSync(file);
    await expect.poll(() => gateway.logs(/has errors/)[1]?.problems[0]).toMatch(/no such file/);
    expect(await remainingAt(gateway.url)).toBe(2);

    writeFileSync(`${file}.new`, limitedTo(2, upstream));
    renameSync(`${file}.new`, file);
    await reloads(gateway, 2);
    expect(await call(gateway.url)).toMatchObject({
      status: 429,
      headers: { 'x-ratelimit-remaining': '0' },
    });
  });

  test('follows a Kubernetes symlink swap', async () => {
    const upstream = await startUpstream();
    const folder = tempFolder({
      '..1/p.yaml': limitedTo(5, upstream),
      '..2/p.yaml': limitedTo(9, upstream),
    });
    symlinkSync('..1', join(folder, '..data'));
    symlinkSync('..data/p.yaml', join(folder, 'p.yaml'));
    const gateway = await serveFile(join(folder, 'p.yaml'));
    symlinkSync('..2', join(folder, '..new'));
    renameSync(join(folder, '..new'), join(folder, '..data'));
    await reloads(gateway, 1);
    expect(await remainingAt(gateway.url)).toBe(8);
  });

  test('on SIGHUP drops no request, and says what needs a restart', async () => {
    const held = [];
    const [before, after] = [
      await startUpstream((_, response) => held.push(response)),
      await startUpstream(),
    ];
    const gateway = await spawnGateway({ upstream: before.url });
    const inFlight = call(gateway.url);
    await expect.poll(() => held.length).toBe(1);
    writeFileSync(gateway.file, policyText({ upstream: after.url, listen: '127.0.0.1:1' }));
    gateway.child.kill('SIGHUP');
    await expect.poll(() => gateway.logs(/need a restart/)[0]?.settings).toEqual(['listen']);
    expect((await call(gateway.url)).text).toBe('ok');
    held[0].end('late');
    expect((await inFlight).text).toBe('late');
  });

  test('takes up a renewed certificate', async () => {
    const [first, second, upstream] = [certificate(), certificate(), await startUpstream()];
    const gateway = await startGateway({
      upstream: upstream.url,
      tls: { cert: first.certFile, key: first.keyFile },
    });
    writeFileSync(first.certFile, second.cert);
    writeFileSync(first.keyFile, second.key);
    await gateway.reload();
    expect((await call(gateway.url, '/', { ca: second.cert })).status).toBe(200);
  });

  test('200 times over leaves the heap and the connections flat', async () => {
    const upstream = await startUpstream();
    const limits = Object.fromEntries(
      Array.from({ length: 50 }, (_, i) => [`l${i}`, { rate: '1000/day' }]),
    );
    const file = policyFile(policyText({ upstream: upstream.url, limits }));
    const listener = new FrontLog(createLogger('silent'));
    const gateway = new Gateway(await loadPolicy(file), memoryStore(), listener);
    const server = new HttpServer(undefined, gateway.handle.bind(gateway), listener);
    const url = await server.listen({ host: '127.0.0.1', port: 0 });
    const heapAfter = async (count) => {
      for (let i = 0; i < count; i++) {
        gateway.usePolicy(await loadPolicy(file));
        await call(url);
        upstream.requests.length = 0;
      }
      globalThis.gc();
      return process.memoryUsage().heapUsed;
    };
    const settled = await heapAfter(100);
    // Keeping each policy would take over 10 MB.
    expect((await heapAfter(200)) - settled).toBeLessThan(3e6);
    expect([...upstream.sockets].filter((socket) => !socket.destroyed).length).toBeLessThan(4);
    expect(await remainingAt(url)).toBe(699);
    await server.drain(0);
    gateway.close();
  });
});

describe('SIGTERM', () => {
  test('lets requests in flight and in a queue finish, and closes idle connections', async () => {
    const held = [];
    const upstream = await startUpstream((request, response) =>
      request.url === '/held' ? held.push(response) : response.end('ok'),
    );
    const limits = {
      queued: { rate: '1/2s', queue: 1, match: { path: '/queued' } },
      count: { rate: '1/h', burst: 1000, match: { path: ['/queued', '/probe'] } },
    };
    const gateway = await spawnGateway({ upstream: upstream.url, limits, drainTimeout: '10min' });
    const { url } = gateway;
    const silent = rawSocket(url);
    await call(url, '/queued', { agent: new Agent({ keepAlive: true }) });
    const agent = new Agent({ keepAlive: true });
    const [inFlight, queued] = [call(url, '/held', { agent }), call(url, '/queued', { agent })];
    let probes = 0;
    const othersCharged = async () =>
      1000 - ++probes - (await call(url, '/probe')).headers['x-ratelimit-remaining'];
    await expect.poll(async () => [held.length, await othersCharged()]).toEqual([1, 2]);

    gateway.child.kill('SIGTERM');
    await silent.ended;
    await expect(call(url)).rejects.toThrow(/ECONNREFUSED/);
    held[0].end('late');
    expect(await inFlight).toMatchObject({ text: 'late', headers: { connection: 'close' } });
    expect((await queued).status).toBe(200);
    expect(await gateway.exit).toBe(0);
  });

  test('cuts an endless stream after drainTimeout', async () => {
    const upstream = await startUpstream((_, response) => response.write('data'));
    const gateway = await spawnGateway({ upstream: upstream.url, drainTimeout: '100ms' });
    const [response] = await once(open(gateway.url).end(), 'response');
    response.on('error', () => {});
    gateway.child.kill('SIGTERM');
    expect(await gateway.exit).toBe(0);
  });
});

describe('the command', () => {
  test('check passes a good policy', async () => {
    const { code, stdout } = await weirgate([
      'check',
      policyFile(policyText({ upstream: 'http://up' })),
    ]);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/is valid: 1 limit, 1 upstream$/)]);
  });

  test('names the cause of a failure, with no stack trace', async () => {
    const { port } = await startUpstream();
    const [good, bad] = [policyText({ upstream: 'http://up' }), 'upstrem: x'].map(policyFile);
    for (const [args, message] of [
      [['check', bad], /:1: upstrem: unknown key: did you mean "upstream"/],
      [['serve', bad], /:1: limits: is required/],
      [['serve', 'missing.yaml'], /^cannot read missing.yaml: there is no such file/],
      [
        ['serve', good, '--listen', `127.0.0.1:${port}`],
        /^cannot listen on 127.0.0.1:\d+: the port is already in use/,
      ],
      [['serve', good, '--listen', 'x'], /^--listen: must be a port/],
      [['serve', good, '--rate', '1/s'], /^--rate cannot go with a policy file/],
      [['serve', '--upstream', 'http://up', '--rate', '100'], /^--rate: "100" has no period/],
      [['serve'], /needs a policy file, or --upstream with --rate/],
    ]) {
      const { code, stderr } = await weirgate(args);
      expect([code, stderr]).toEqual([1, expect.stringMatching(message)]);
      expect(stderr).not.toMatch(/^\s+at /m);
    }
  });
});
