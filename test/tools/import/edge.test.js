// Certificates, the PROXY protocol, gRPC, Unix sockets and TLS towards upstreams.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { importPolicy } from '../../../src/tools/import/index.ts';
import { certificate, tempFolder } from '../../support/files.js';
import { call, startUpstream } from '../../support/http.js';
import { gatewayFor, imported } from './support.js';

/** For a policy whose files are not there, so that it cannot be loaded. */
async function drafted(source, contents) {
  const folder = tempFolder({ original: contents });
  const { policy: text, findings } = await importPolicy(source, join(folder, 'original'));
  const told = (isLoss) =>
    findings.filter((each) => each.isLoss === isLoss).map(({ message }) => message);
  return { folder, text, policy: parse(text), losses: told(true), notes: told(false) };
}

describe('nginx', () => {
  const LIMIT =
    'limit_req_zone $binary_remote_addr zone=all:1m rate=9r/s; limit_req zone=all burst=9 nodelay;';
  const PASS = 'location / { proxy_pass http://127.0.0.1:3000; }';
  const pair = (name) => `ssl_certificate ${name}.pem; ssl_certificate_key ${name}.key;`;

  test("each server's certificates are kept, with the default server's first", async () => {
    const { policy, losses, folder } = await drafted(
      'nginx',
      `${LIMIT} ${pair('/all')}
      server { listen 443 ssl http2; server_name a.test; ${pair('/a')} ${pair('/a-rsa')} ${PASS} }
      server { listen 443 default_server; http2 on; ${pair('tls/b')} ${PASS} }
      server { listen 443; server_name c.test; ${PASS} }
      server { listen 443; server_name d.test; ${PASS} }`,
    );
    const names = [join(folder, 'tls/b'), '/a', '/a-rsa', '/all'];
    expect(policy.tls).toEqual(names.map((name) => ({ cert: `${name}.pem`, key: `${name}.key` })));
    expect(losses).toEqual([]);
  });

  test.each(['$ssl_server_name', 'data:SECRET'])(
    'a certificate at %s is reported',
    async (name) => {
      const { text, policy, losses } = await drafted(
        'nginx',
        `${LIMIT} server { listen 443 ssl; ${pair(name)} ${PASS} }`,
      );
      expect(policy.tls).toBeUndefined();
      expect(losses).toEqual([expect.stringContaining('ssl_certificate is left out')]);
      expect(text).not.toContain('SECRET');
    },
  );

  test.each([
    ['set_real_ip_from 10.0.0.0/8; real_ip_header proxy_protocol;', '10.0.0.0/8', 0],
    ['set_real_ip_from 0.0.0.0/0; real_ip_header proxy_protocol;', 1, 0],
    ['set_real_ip_from 10.0.0.0/8; real_ip_header X-Forwarded-For;', '10.0.0.0/8', 1],
    ['limit_conn_zone $proxy_protocol_addr zone=open:1m; limit_conn open 5;', 1, 0],
  ])('proxy_protocol with "%s"', async (directives, trustedProxies, lossCount) => {
    const { policy, losses } = await imported(
      'nginx',
      `${LIMIT} ${directives} server { listen 80 proxy_protocol; ${PASS} }`,
    );
    expect(policy).toMatchObject({ proxyProtocol: true, trustedProxies });
    expect(losses).toHaveLength(lossCount);
  });

  test.each([
    [
      'grpc_pass 127.0.0.1:9000; grpc_read_timeout 1h;',
      { url: 'http://127.0.0.1:9000', protocol: 'http2', timeout: '60min' },
    ],
    [
      'grpc_pass grpc://pool;',
      { url: ['unix:/a.sock', 'http://10.0.0.1:81'], protocol: 'http2', headers: { Host: 'pool' } },
    ],
    ['grpc_pass unix:/run/a.sock;', { url: 'unix:/run/a.sock', protocol: 'http2' }],
    [
      'grpc_pass grpcs://10.0.0.5; grpc_ssl_verify on; grpc_ssl_name a.test;',
      { url: 'https://10.0.0.5', protocol: 'http2', servername: 'a.test' },
    ],
    ['proxy_pass http://unix:/run/a.sock:/;', { url: 'unix:/run/a.sock', preserveHost: false }],
  ])('"%s" is carried over', async (inside, upstream) => {
    const { policy, losses } = await imported(
      'nginx',
      `${LIMIT} upstream pool { server unix:/a.sock; server 10.0.0.1:81; } server { location / { ${inside} } }`,
    );
    expect(policy.upstream).toMatchObject(upstream);
    expect(losses).toEqual([]);
  });

  test('an upstream on a Unix socket is reached', async () => {
    const path = join(tempFolder(), 'app.sock');
    const server = createServer((req, res) => res.end(`${req.headers.host} ${req.url}`));
    await once(server.listen(path), 'listening');
    onTestFinished(() => server.close());
    const { config } = await imported(
      'nginx',
      `${LIMIT} server { location /api/ { proxy_pass http://unix:${path}:/; } }`,
    );
    expect((await call(await gatewayFor(config), '/api/a')).text).toBe('localhost /a');
  });

  test('an upstream that asks for a certificate is reached, under its own name', async () => {
    const [theirs, ours] = [certificate('DNS:api.internal'), certificate('DNS:gateway')];
    const upstream = await startUpstream(
      (req, res) => res.end(`${req.socket.servername} ${req.headers.host}`),
      { cert: theirs.cert, key: theirs.key, ca: ours.cert, requestCert: true },
    );
    const { config, losses } = await imported(
      'nginx',
      `${LIMIT} server { location / {
      proxy_pass ${upstream.url}; proxy_ssl_verify on; proxy_ssl_server_name on; proxy_ssl_name api.internal;
      proxy_ssl_trusted_certificate ${theirs.certFile};
      proxy_ssl_certificate ${ours.certFile}; proxy_ssl_certificate_key ${ours.keyFile}; } }`,
    );
    expect(losses).toEqual([]);
    expect((await call(await gatewayFor(config))).text).toBe(
      `api.internal 127.0.0.1:${upstream.port}`,
    );
  });
});

describe('Kong', () => {
  const file = (service, route, more) =>
    stringify({
      _format_version: '3.0',
      services: [{ name: 'app', ...service, routes: [{ name: 'all', paths: ['/'], ...route }] }],
      plugins: [{ name: 'rate-limiting', config: { minute: 60, limit_by: 'ip' } }],
      ...more,
    });
  const inline = (id, names, snis) => {
    const { cert, key } = certificate(names);
    return { id, cert, key, snis };
  };
  const filesOf = (id) => ({ cert: `certificates/${id}.pem`, key: `certificates/${id}.key` });

  test('certificates that have snis are served, and no key is printed', async () => {
    const certificates = [
      inline('a', 'DNS:a.test', [{ name: 'a.test' }]),
      inline('unused', 'DNS:u.test'),
      inline('b', 'DNS:*.b.test'),
      inline('default', 'DNS:d.test', ['*']),
    ];
    const snis = [{ name: '*.b.test', certificate: { id: 'b' } }];
    const { text, policy, losses, notes } = await drafted(
      'kong',
      file({ url: 'http://app' }, { protocols: ['https'] }, { certificates, snis }),
    );
    expect(policy.tls).toEqual(['default', 'a', 'b'].map(filesOf));
    expect(losses).toEqual([]);
    expect(notes).toContainEqual(expect.stringContaining('its key as certificates/a.key'));
    expect(text).not.toContain('BEGIN');
  });

  test('a name that its certificate is not for is reported', async () => {
    const certificates = [inline('a', 'DNS:a.test', [{ name: 'b.test' }])];
    const { losses } = await drafted('kong', file({ url: 'http://app' }, {}, { certificates }));
    expect(losses).toEqual([expect.stringContaining('is not for b.test')]);
  });

  test("a service's client certificate and authorities are carried over", async () => {
    const { policy, losses } = await drafted(
      'kong',
      file(
        {
          url: 'grpcs://app:9000',
          tls_verify: true,
          client_certificate: 'me',
          ca_certificates: ['ca'],
        },
        {},
        { certificates: [inline('me', 'DNS:me')], ca_certificates: [{ id: 'ca', cert: 'text' }] },
      ),
    );
    expect(policy.upstream).toEqual({
      url: 'https://app:9000',
      protocol: 'http2',
      ca: 'certificates/ca-1.pem',
      ...filesOf('me'),
    });
    expect(policy.tls).toBeUndefined();
    expect(losses).toEqual([]);
  });

  test('a route for gRPC alone takes only calls, and keeps their paths', async () => {
    const { policy, config, losses } = await imported(
      'kong',
      file(
        { protocol: 'grpc', host: '127.0.0.1', port: 1 },
        { protocols: ['grpc', 'grpcs'], paths: ['/shop.Orders/'] },
      ),
    );
    expect(losses).toEqual([]);
    expect(policy.routes).toMatchObject([
      { upstream: { url: 'http://127.0.0.1:1', protocol: 'http2' } },
    ]);
    expect(policy.routes[0].stripPrefix).toBeUndefined();
    const url = await gatewayFor(config);
    const statusFor = async (type) =>
      (await call(url, '/shop.Orders/Get', { headers: { 'content-type': type } })).status;
    expect(await statusFor('application/json')).toBe(404);
    expect(await statusFor('application/grpc+proto')).not.toBe(404);
  });

  test('a service on a Unix socket has its route', async () => {
    const { policy, losses } = await imported(
      'kong',
      file({ url: 'http://unix:/run/app.sock' }, { preserve_host: true }),
    );
    expect(policy.upstream).toBe('unix:/run/app.sock');
    expect(losses).toEqual([]);
  });
});
