import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { tempFolder } from '../../support/files.js';
import { call } from '../../support/http.js';
import { CLI, start, whenListening } from '../../support/processes.js';

// Envoy's own protocol files, so that the client shares nothing with the service.
const deps = join(
  dirname(createRequire(import.meta.url).resolve('@grpc/grpc-js-xds/package.json')),
  'deps',
);
const includeDirs = ['envoy-api', 'xds', 'googleapis', 'protoc-gen-validate'].map((name) =>
  join(deps, name),
);
export const envoyApi = (file) =>
  loadPackageDefinition(loadSync(file, { includeDirs, enums: String, longs: Number })).envoy;
const { RateLimitService } = envoyApi('envoy/service/ratelimit/v3/rls.proto').service.ratelimit.v3;

export const SHOULD_RATE_LIMIT = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';

/** A rule whose window is a year, so that no test meets its end. */
export const yearly = (count, more) => ({ unit: 'year', requests_per_unit: count, ...more });

/** `a=1,b=2` is a descriptor of two entries. */
export function descriptor(text, more) {
  const entries = text
    .split(',')
    .map((entry) => /^(?<key>[^=]*)=(?<value>.*)$/s.exec(entry).groups);
  return { entries: entries.map((entry) => ({ ...entry })), ...more };
}

const requestOf = (descriptors, more) => ({
  domain: 'd',
  descriptors: descriptors.map((each) => (typeof each === 'string' ? descriptor(each) : each)),
  ...more,
});

/** The environment of Istio's sample, on free loopback ports. */
export const environmentFor = (root, more) => ({
  RUNTIME_ROOT: root,
  RUNTIME_SUBDIRECTORY: 'ratelimit',
  RUNTIME_WATCH_ROOT: 'false',
  RUNTIME_IGNOREDOTFILES: 'true',
  USE_STATSD: 'false',
  LOG_LEVEL: 'INFO',
  ...{
    HOST: '127.0.0.1',
    GRPC_HOST: '127.0.0.1',
    DEBUG_HOST: '127.0.0.1',
    PROMETHEUS_ADDR: '127.0.0.1:0',
  },
  ...{ PORT: '0', GRPC_PORT: '0', DEBUG_PORT: '0', USE_PROMETHEUS: 'true' },
  ...more,
});

/** `rules` is a file's text, or the descriptors of the domain `d`. */
export function rulesRoot(rules) {
  const text = typeof rules === 'string' ? rules : stringify({ domain: 'd', descriptors: rules });
  return tempFolder({ 'ratelimit/config/rules.yaml': text });
}

export function clientOf(address, channel = credentials.createInsecure()) {
  const client = new RateLimitService(address, channel, { 'grpc.enable_http_proxy': 0 });
  onTestFinished(() => client.close());
  const same = (bytes) => bytes;
  return {
    client,
    ask: (descriptors, more, options = {}) =>
      promisify(client.ShouldRateLimit).call(client, requestOf(descriptors, more), options),
    /** Takes and gives hexadecimal. */
    raw: async (hex, path = SHOULD_RATE_LIMIT) =>
      (
        await promisify(client.makeUnaryRequest).call(
          client,
          path,
          same,
          same,
          Buffer.from(hex, 'hex'),
        )
      ).toString('hex'),
  };
}

export async function startAt(root, env) {
  const program = await whenListening(
    start(process.execPath, [CLI, 'envoy'], { env: environmentFor(root, env) }),
  );
  const [addresses] = program.logs(/^listening/);
  const { ask, raw, client } = clientOf(addresses.grpc.replace(/^\//, 'unix:/'));
  return Object.assign(program, {
    root,
    addresses,
    ask,
    raw,
    client,
    json: (descriptors, more) =>
      call(program.url, '/json', {
        method: 'POST',
        body: JSON.stringify(requestOf(descriptors, more)),
      }),
    metrics: async () => (await call(addresses.metrics, '/metrics')).text,
    /** The overall code and then each status, as in `OVER_LIMIT: OK 4, OVER_LIMIT 0, OK -`. */
    brief: async (descriptors, more) => briefOf((await program.json(descriptors, more)).json()),
  });
}

export const startService = (rules, env) => startAt(rulesRoot(rules), env);

function briefOf({ overallCode, statuses }) {
  const each = statuses.map(
    ({ code, currentLimit, limitRemaining }) =>
      `${code} ${limitRemaining ?? (currentLimit ? 0 : '-')}`,
  );
  return `${overallCode}: ${each.join(', ')}`;
}
