// HTTP/2 under TLS on both sides, and the other ways to reach an upstream.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { openPage } from '../../support/browser.js';
import { certificate, tempFolder } from '../../support/files.js';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { startHttp2Upstream } from '../../support/http2.js';

const filesOf = ({ certFile, keyFile }) => ({ cert: certFile, key: keyFile });

test('curl and Chromium get HTTP/2 under TLS, and curl waits as a refusal tells it', async () => {
  const ours = certificate();
  const upstream = await startUpstream((request, response) =>
    response.end(`${request.headers['x-forwarded-proto']} ${request.headers.cookie}`),
  );
  const gateway = await startGateway({
    upstream: upstream.url,
    tls: filesOf(ours),
    limits: { client: { rate: '1/s', match: { path: '/curl' } } },
  });
  const flags = [
    '-s',
    '--cacert',
    ours.certFile,
    '--retry',
    '1',
    '-o',
    join(tempFolder(), 'out'),
    '-w',
    '%{http_version} %{http_code}',
  ];
  const curl = async () =>
    (await promisify(execFile)('curl', [...flags, `${gateway.url}/curl`])).stdout;
  expect([await curl(), await curl()]).toEqual(['2 200', '2 200']);

  const page = await openPage({ ignoreHTTPSErrors: true });
  await page
    .context()
    .addCookies(['a', 'b'].map((name) => ({ name, value: '1', url: gateway.url })));
  expect(await (await page.goto(gateway.url)).text()).toBe('https a=1; b=1');
  expect(
    await page.evaluate(() => performance.getEntriesByType('navigation')[0].nextHopProtocol),
  ).toBe('h2');
});

test.each([
  ['http1', startUpstream],
  ['http2', startHttp2Upstream],
])(
  'over %s, an upstream is checked by servername, and is shown our certificate',
  async (protocol, start) => {
    const [theirs, ours] = [certificate('DNS:api.internal'), certificate('DNS:gateway.internal')];
    const describe = ({ socket, headers }, response) =>
      response.end(
        `${socket.servername} ${headers.host ?? headers[':authority']} ${socket.getPeerCertificate().subjectaltname}`,
      );
    const { url } = await start(describe, {
      cert: theirs.cert,
      key: theirs.key,
      ca: ours.cert,
      requestCert: true,
    });
    const answerWith = async (more) =>
      call((await startGateway({ upstream: { url, protocol, ca: theirs.certFile, ...more } })).url);
    expect((await answerWith({ servername: 'api.internal', ...filesOf(ours) })).text).toBe(
      'api.internal api.internal DNS:gateway.internal',
    );
    expect((await answerWith({ servername: 'other.internal', ...filesOf(ours) })).status).toBe(502);
    const unknown = await startGateway({
      upstream: { url, protocol, ca: theirs.certFile, servername: 'api.internal' },
    });
    expect((await call(unknown.url)).status).toBe(502);
    await expect
      .poll(() => unknown.logs(/upstream failed/))
      .toMatchObject([{ code: expect.stringMatching(/CERTIFICATE_REQUIRED|ECONNRESET|EPIPE/) }]);
  },
);

test("a caller's claim to speak gRPC does not take a server of HTTP/1.1 out of its pool", async () => {
  const theirs = certificate();
  const { url } = await startUpstream(undefined, theirs);
  const gateway = await startGateway({ upstream: { url, ca: theirs.certFile } });
  const { headers } = await call(gateway.url, '/', {
    method: 'POST',
    headers: { 'content-type': 'application/grpc' },
  });
  expect([headers['grpc-status'], (await call(gateway.url)).text]).toEqual(['14', 'ok']);
  expect(gateway.logs(/takes no connections/)).toEqual([]);
});

test('an upstream may be a Unix socket', async () => {
  const path = join(tempFolder(), 'app.sock');
  const server = createServer((request, response) => response.end(request.url));
  await once(server.listen(path), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const gateway = await startGateway({ upstream: `unix:${path}` });
  expect((await call(gateway.url, '/a')).text).toBe('/a');
});

test.each([
  [{ url: 'http://a', servername: 'a' }, /servername: needs an https URL/],
  [{ url: 'https://a', servername: '10.0.0.1' }, /must be a host name/],
  [{ url: 'unix:/run/a.sock:/path' }, /the path of a socket/],
  [{ url: 'http://a', protocol: 'spdy' }, /http1.*http2/],
])('the upstream %j is an error', async (upstream, message) => {
  await expect(startGateway({ upstream })).rejects.toThrow(message);
});
