import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { connect as connectTls } from 'node:tls';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { loadPolicy } from '../../../src/config/load.ts';
import { certificate, policyFile, tempFolder } from '../../support/files.js';
import { policyText, startGateway } from '../../support/gateway.js';
import { call, rawSocket, sendRaw, startUpstream } from '../../support/http.js';
import { run, start } from '../../support/processes.js';
import { ipv4Payload, proxyBlock, proxyLine } from '../../support/proxy-protocol.js';

const filesOf = ({ certFile, keyFile }) => ({ cert: certFile, key: keyFile });
const portOf = (url) => Number(new URL(url).port);
const get = (headers = '') => `GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\n${headers}\r\n`;
const curl = async (...args) =>
  (await run('curl', ['-sSk', '--noproxy', '*', '-m', '10', ...args])).stdout;

/** A gateway whose upstream answers with the X-Forwarded-For that it got. */
async function startEcho(policy) {
  const upstream = await startUpstream((req, res) =>
    res.end(`<${req.headers['x-forwarded-for']}>`),
  );
  return startGateway({ upstream: upstream.url, ...policy });
}

async function handshake(url, options) {
  const socket = connectTls({
    host: '127.0.0.1',
    port: portOf(url),
    rejectUnauthorized: false,
    ...options,
  });
  onTestFinished(() => socket.destroy());
  await once(socket, 'secureConnect');
  return socket;
}

describe('certificates', () => {
  const shownBy = async (url, options) =>
    (await handshake(url, options)).getPeerCertificate().fingerprint256;
  const fingerprintOf = ({ cert }) => new X509Certificate(cert).fingerprint256;

  test("are chosen by the caller's server name", async () => {
    const all = {
      first: certificate('DNS:first.test'),
      wildcard: certificate('DNS:*.shop.test,DNS:shop.test'),
      // Node's own SNICallback would serve the first in its place, as OpenSSL prefers ECDSA.
      rsa: certificate('DNS:API.shop.test', 'rsa'),
      shadowed: certificate('DNS:shop.test'),
    };
    const { url } = await startEcho({ tls: Object.values(all).map(filesOf) });
    const expected = {
      '': 'first',
      'other.test': 'first',
      'shop.test': 'wildcard',
      'WWW.Shop.Test': 'wildcard',
      'www.shop.test.': 'wildcard',
      'a.b.shop.test': 'first',
      'api.shop.test': 'rsa',
    };
    for (const [servername, name] of Object.entries(expected))
      expect(await shownBy(url, { servername }), servername).toBe(fingerprintOf(all[name]));
    const answer = await call(url, '/', { servername: 'www.shop.test', ca: all.wildcard.cert });
    expect(answer.status).toBe(200);
  });

  test.each([
    ['the default name', 0],
    ['another name', 1],
  ])('RSA stands beside ECDSA for %s', async (_, position) => {
    const [ec, rsa] = ['ec', 'rsa'].map((type) => certificate('DNS:both.test', type));
    const tls = [certificate('DNS:other.test')].toSpliced(position, 0, rsa, ec).map(filesOf);
    const { url } = await startEcho({ tls });
    const servername = position === 0 ? '' : 'both.test';
    const shownFor = (sigalgs) => shownBy(url, { servername, sigalgs });
    expect(await shownFor('ecdsa_secp256r1_sha256')).toBe(fingerprintOf(ec));
    expect(await shownFor('rsa_pss_rsae_sha256')).toBe(fingerprintOf(rsa));
  });

  test('are read again with the policy', async () => {
    const [first, old, renewed] = ['a', 'b', 'b'].map((name) => certificate(`DNS:${name}.test`));
    const gateway = await startEcho({ tls: [first, old].map(filesOf) });
    expect(await shownBy(gateway.url, { servername: 'b.test' })).toBe(fingerprintOf(old));
    copyFileSync(renewed.certFile, old.certFile);
    copyFileSync(renewed.keyFile, old.keyFile);
    await gateway.reload();
    expect(await shownBy(gateway.url, { servername: 'b.test' })).toBe(fingerprintOf(renewed));
  });

  test('curl --http1.0 is served under TLS', async () => {
    const { url } = await startEcho({ tls: filesOf(certificate()) });
    expect(await curl('--http1.0', url)).toBe('<127.0.0.1>');
  });
});

describe('the PROXY protocol', () => {
  const BALANCED = { proxyProtocol: true, trustedProxies: '127.0.0.1' };
  const ONE_EACH = { client: { rate: '1/h' } };

  async function freePort() {
    const server = createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { port } = server.address();
    await once(server.close(), 'close');
    return port;
  }

  test.each([
    ['send-proxy', 'http', '--http2-prior-knowledge'],
    ['send-proxy-v2 proxy-v2-options crc32c', 'http', '--http2-prior-knowledge'],
    ['send-proxy', 'https', '--http2'],
    ['send-proxy-v2', 'https', '--http2'],
  ])("HAProxy's %s gives each caller a bucket, over %s", async (option, scheme, http2) => {
    const tls =
      scheme === 'https'
        ? ['a', 'b'].map((name) => filesOf(certificate(`DNS:${name}.test`)))
        : undefined;
    const gateway = await startEcho({ ...BALANCED, tls, limits: ONE_EACH });
    const port = await freePort();
    const folder = tempFolder({
      'haproxy.cfg': `listen edge
        mode tcp
        timeout connect 5s
        timeout client 5s
        timeout server 5s
        bind 127.0.0.1:${port}
        server gateway 127.0.0.1:${portOf(gateway.url)} ${option} check inter 100ms\n`,
    });
    start('haproxy', ['-db', '-n', '100', '-f', join(folder, 'haproxy.cfg')], {
      env: { PATH: `${process.env.PATH}:/usr/sbin` },
    });
    const from = (address, version) =>
      curl(
        '--interface',
        address,
        version,
        '-H',
        'X-Forwarded-For: 9.9.9.9',
        '-w',
        ' %{http_version} %{http_code}',
        `${scheme}://127.0.0.1:${port}`,
      );
    await expect.poll(() => from('127.0.0.2', '--http1.1')).toBe('<127.0.0.2> 1.1 200');
    expect(await from('127.0.0.3', http2)).toBe('<127.0.0.3> 2 200');
    expect(await from('127.0.0.2', http2)).toMatch(/ 2 429$/);
    expect(await from('127.0.0.3', '--http1.1')).toMatch(/ 1.1 429$/);
    expect(gateway.logs(/PROXY|tls|internal error/)).toEqual([]);
  });

  test.each([
    ['a caller', '127.0.0.1', proxyLine('203.0.113.9'), '203.0.113.9'],
    ['a caller, by hops', 1, proxyLine('203.0.113.9'), '203.0.113.9'],
    ['nobody', '127.0.0.1', 'PROXY UNKNOWN\r\n', '127.0.0.1'],
    ['nobody, by hops', 2, proxyBlock([], { command: 0x20 }), '127.0.0.1'],
    ['a trusted CDN', ['127.0.0.1', '203.0.113.0/24'], proxyLine('203.0.113.9'), '7.7.7.7'],
    ['a CDN, by hops', 2, proxyBlock(ipv4Payload('203.0.113.9')), '7.7.7.7'],
  ])('X-Forwarded-For after a header that names %s', async (_, trustedProxies, header, client) => {
    const gateway = await startEcho({ proxyProtocol: true, trustedProxies, decisionLog: 'all' });
    await sendRaw(
      gateway.url,
      header.toString('latin1') + get('x-forwarded-for: 6.6.6.6, 7.7.7.7\r\n'),
    );
    await expect.poll(() => gateway.logs(/^request$/)).toMatchObject([{ address: client }]);
  });

  test('a header may come in pieces, and its caller may then shut its sending side', async () => {
    const { url } = await startEcho(BALANCED);
    const socket = rawSocket(url, { noDelay: true });
    const header = proxyBlock(ipv4Payload('203.0.113.9'));
    for (const byte of header.subarray(0, -1)) {
      socket.write(Buffer.from([byte]));
      await new Promise((resolve) => setTimeout(resolve, 1));
    }
    socket.end(Buffer.concat([header.subarray(-1), Buffer.from(get())]));
    expect(await socket.ended).toContain('<203.0.113.9>');
  });

  test('any other peer is served as itself', async () => {
    const { url } = await startEcho({ proxyProtocol: true, trustedProxies: '10.0.0.1' });
    expect((await call(url)).text).toBe('<127.0.0.1>');
  });

  test('a header that does not end is cut off', async () => {
    const { url } = await startEcho(BALANCED);
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    const socket = rawSocket(url);
    socket.write('PROXY TCP4 ');
    const ticking = setInterval(() => vi.advanceTimersByTime(10_000), 5);
    onTestFinished(() => clearInterval(ticking));
    expect(await socket.ended).toBe('');
  });

  test('at maxConnections, the named client with the most gives way', async () => {
    const held = [];
    const upstream = await startUpstream((_, res) => held.push(res));
    const { url } = await startGateway({ ...BALANCED, upstream: upstream.url, maxConnections: 6 });
    const send = (client) => sendRaw(url, proxyLine(client) + get());
    const answers = [];
    for (const client of ['203.0.113.1', ...Array(5).fill('203.0.113.2'), '203.0.113.3']) {
      answers.push(send(client));
      await expect.poll(() => held.length).toBe(answers.length);
    }
    for (const response of held) response.end('ok');
    const isServed = (await Promise.all(answers)).map((text) => text.startsWith('HTTP/1.1 200'));
    expect(isServed).toEqual([true, false, true, true, true, true, true]);
  });

  test('a reload turns it on', async () => {
    const gateway = await startEcho({});
    writeFileSync(
      gateway.file,
      `${readFileSync(gateway.file)}proxyProtocol: true\ntrustedProxies: 1\n`,
    );
    await gateway.reload();
    expect(await sendRaw(gateway.url, proxyLine('203.0.113.9') + get())).toContain('<203.0.113.9>');
  });

  test.each([
    [{}, /proxyProtocol: is believed only from trustedProxies/],
    [{ trustedProxies: '0.0.0.0/0' }, /trustedProxies: has every address/],
    [{ trustedProxies: 1, addressHeader: 'X-Real-IP' }, /addressHeader: is believed only/],
  ])('is refused with %j', async (settings, problem) => {
    const file = policyFile(
      policyText({ upstream: 'http://127.0.0.1:1', proxyProtocol: true, ...settings }),
    );
    await expect(loadPolicy(file)).rejects.toThrow(problem);
  });
});

describe('a connection that begins in the wrong way', () => {
  const V1 = proxyLine('203.0.113.9') + get();
  const V2 = proxyBlock(ipv4Payload('203.0.113.9')).toString('latin1') + get();
  const from = (trustedProxies) => ({ proxyProtocol: true, trustedProxies });
  const secure = () => ({ tls: filesOf(certificate()) });

  test.each([
    ['a PROXY line', () => ({}), V1, 400, /set proxyProtocol: true/],
    ['a PROXY block', () => ({}), V2, 400, /set proxyProtocol: true/],
    ['a PROXY line before TLS', secure, V1, undefined, /set proxyProtocol: true/],
    ["a stranger's PROXY line", () => from('10.0.0.1'), V1, 400, /untrusted peer.*trustedProxies/],
    ['no PROXY line', () => from('127.0.0.1'), get(), undefined, /proxyProtocol requires/],
    [
      'a bad PROXY line',
      () => from(1),
      proxyLine('a') + get(),
      undefined,
      /malformed.*proxyProtocol/,
    ],
    ['TLS on a plain port', () => ({}), '\x16\x03\x01\x02\x00\x01', 400, /set tls/],
    ['HTTP on a TLS port', secure, get(), undefined, /has tls: call it with https/],
  ])('is logged with the setting to change: %s', async (_, settings, bytes, status, advice) => {
    const gateway = await startEcho(settings());
    const answer = await sendRaw(gateway.url, bytes);
    expect(Number(answer.split(' ')[1]) || undefined).toBe(status);
    expect(gateway.logs(advice)).toMatchObject([{ peer: '127.0.0.1' }]);
  });

  test('is logged with the setting to change: HTTP/2 without ALPN', async () => {
    const gateway = await startEcho(secure());
    const socket = await handshake(gateway.url);
    socket.write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
    expect(`${await once(socket, 'data')}`).toMatch(/^HTTP\/1.1 400/);
    expect(gateway.logs(/h2 by ALPN.*tls/)).toHaveLength(1);
  });
});

test("blanks in a chunk's extensions are relayed in a response, and refused in a request", async () => {
  const chunks = 'transfer-encoding: chunked\r\n\r\n2 ; a=b\r\nok\r\n0\r\n\r\n';
  const upstream = await startUpstream(({ socket }) => socket.end(`HTTP/1.1 200 OK\r\n${chunks}`));
  const { url } = await startGateway({ upstream: upstream.url });
  expect(await call(url)).toMatchObject({ status: 200, text: 'ok' });
  expect(await sendRaw(url, `POST / HTTP/1.1\r\nhost: a\r\n${chunks}`)).toMatch(/^HTTP\/1.1 400/);
});
