// Reads envoyproxy/ratelimit's environment variables.

import { join } from 'node:path';
import { Environment, parseRatio } from '../../config/environment.ts';
import { parseEndpoint } from '../../config/network-schema.ts';
import { HOUR_MS } from '../../core/clock.ts';
import type { TracingChoices } from '../../core/tracing.ts';
import { readChoice, readWholeNumber } from '../../core/values.ts';
import { FAILURE_MODES } from '../../stores/fleet/options.ts';
import {
  type Credentials,
  parseNodeAddress,
  parsePrefix,
  parseRedisUrl,
  parseTimeout,
  type RedisStoreOptions,
  type TlsOptions,
} from '../../stores/redis/options.ts';
import type { ConnectionAge } from '../../transport/grpc/server.ts';
import type { Endpoint } from '../../transport/listen.ts';
import type { GrpcTls } from './grpc-acceptor.ts';
import type { FolderOptions } from './rules/folder-source.ts';
import type { XdsOptions } from './rules/xds-source.ts';
import type { ServiceOptions } from './service.ts';
import { readXdsSettings } from './xds-settings.ts';

const LOG_LEVELS = [
  'trace',
  'debug',
  'info',
  'warn',
  'warning',
  'error',
  'fatal',
  'panic',
] as const;
const OTHER_NAMES: Record<string, string> = { warning: 'warn', panic: 'fatal' };

export interface EnvoySettings {
  readonly rules: FolderOptions;
  /** Set if the rules come from a control plane, and not from that folder. */
  readonly xds: XdsOptions | undefined;
  readonly calendarMonths: boolean;
  readonly service: ServiceOptions;
  /** Undefined for the memory store. */
  readonly store: RedisStoreOptions | undefined;
  /** A string is the path of a Unix socket. */
  readonly grpc: Endpoint | string;
  readonly grpcTls: GrpcTls | undefined;
  readonly connectionAge: ConnectionAge;
  readonly http: Endpoint;
  readonly debug: Endpoint;
  readonly prometheus: { readonly listen: Endpoint; readonly path: string } | undefined;
  readonly nearLimitRatio: number;
  readonly needsRules: boolean;
  readonly needsRedis: boolean;
  readonly startWithoutRules: boolean;
  readonly logLevel: string;
  /** Undefined unless TRACING_ENABLED is set. */
  readonly tracing: TracingChoices | undefined;
  /** The variables that ask for output which Weirgate does not give. */
  readonly unheeded: readonly string[];
}

/** Throws a SetupError that names each variable that is wrong, or that cannot be honoured. */
export function readSettings(values: NodeJS.ProcessEnv): EnvoySettings {
  const env = new Environment(values);
  env.read(
    'BACKEND_TYPE',
    only('redis', 'Weirgate keeps counters in Redis, or in memory without REDIS_URL'),
  );
  env.read('WEEK_RATE_LIMIT_RESET_DAY', only('Thursday', 'weeks count from the Unix epoch'));
  for (const name of ['USE_CALENDAR_YEAR_RATE_LIMIT', 'REDIS_AWS_IAM_AUTH']) {
    if (env.flag(name)) env.report(name, 'is not supported');
  }
  const source = env.read('CONFIG_TYPE', (text) => readChoice(text, ['FILE', 'GRPC_XDS_SOTW']));
  const mergeDomains = env.flag('MERGE_DOMAIN_CONFIG');
  const endpoint = (host: string, port: string, otherwise: number): Endpoint => ({
    // Go's 0.0.0.0 takes IPv6 too.
    host: env.text(host) === '0.0.0.0' ? undefined : env.text(host),
    port: env.read(port, (text) => readWholeNumber(text, 0, 65_535)) ?? otherwise,
  });
  const root = env.text('RUNTIME_ROOT') ?? '/srv/runtime_data/current';
  const quotaMode = env.flag('QUOTA_MODE');
  const level = env.read('LOG_LEVEL', (text) => readChoice(text, LOG_LEVELS)) ?? 'warn';
  const headerNames = (prefix: string): string[] =>
    ['Limit', 'Remaining', 'Reset'].map(
      (name) => env.text(`${prefix}_${name.toUpperCase()}_HEADER`) ?? `RateLimit-${name}`,
    );
  const prometheus = {
    listen: env.read('PROMETHEUS_ADDR', parseEndpoint) ?? { host: undefined, port: 9090 },
    path: env.text('PROMETHEUS_PATH') ?? '/metrics',
  };
  const settings: EnvoySettings = {
    rules: {
      root,
      folder: join(
        root,
        env.text('RUNTIME_SUBDIRECTORY') ?? '',
        env.text('RUNTIME_APPDIRECTORY') ?? 'config',
      ),
      watchRoot: env.flag('RUNTIME_WATCH_ROOT', true),
      ignoreDotFiles: env.flag('RUNTIME_IGNOREDOTFILES'),
      mergeDomains,
      quotaMode,
    },
    xds:
      source === 'GRPC_XDS_SOTW' ? { ...readXdsSettings(env), mergeDomains, quotaMode } : undefined,
    calendarMonths: env.flag('USE_CALENDAR_MONTH_RATE_LIMIT'),
    service: {
      quotaMode,
      shadowMode: env.flag('SHADOW_MODE'),
      stopWhenOver: env.flag('STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT'),
      dynamicMetadata: env.flag('RESPONSE_DYNAMIC_METADATA'),
      headers: env.flag('LIMIT_RESPONSE_HEADERS_ENABLED') ? headerNames('LIMIT') : undefined,
      requestHeaders: env.flag('LIMIT_REQUEST_HEADERS_ENABLED')
        ? headerNames('LIMIT_REQUEST')
        : undefined,
    },
    store: env.read('REDIS_URL', (url) => storeOf(url, env)),
    grpc: env.text('GRPC_UDS') ?? endpoint('GRPC_HOST', 'GRPC_PORT', 8081),
    grpcTls: env.flag('GRPC_SERVER_USE_TLS') ? grpcTlsOf(env) : undefined,
    // To Go, 0 means for ever.
    connectionAge: {
      maxMs: (env.duration('GRPC_MAX_CONNECTION_AGE') ?? 24 * HOUR_MS) || Number.POSITIVE_INFINITY,
      graceMs:
        (env.duration('GRPC_MAX_CONNECTION_AGE_GRACE') ?? HOUR_MS) || Number.POSITIVE_INFINITY,
    },
    http: endpoint('HOST', 'PORT', 8080),
    debug: endpoint('DEBUG_HOST', 'DEBUG_PORT', 6070),
    prometheus: env.flag('USE_PROMETHEUS') ? prometheus : undefined,
    nearLimitRatio: env.read('NEAR_LIMIT_RATIO', parseRatio) ?? 0.8,
    needsRules: env.flag('HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED'),
    needsRedis: env.flag('REDIS_HEALTH_CHECK_ACTIVE_CONNECTION'),
    startWithoutRules: env.flag('FORCE_START_WITHOUT_INITIAL_CONFIG'),
    logLevel: OTHER_NAMES[level] ?? level,
    tracing: env.flag('TRACING_ENABLED') ? tracingOf(env) : undefined,
    unheeded: [
      ...['USE_STATSD', 'USE_DOG_STATSD', 'LIMIT_PER_UNIT_HEADERS_ENABLED'].filter((name) =>
        env.flag(name, name === 'USE_STATSD'),
      ),
      ...['PROMETHEUS_MAPPER_YAML', 'EXTRA_TAGS'].filter((name) => env.text(name)),
    ],
  };
  env.throwIfFaulty();
  return settings;
}

function only(supported: string, reason: string): (text: string) => void {
  return (text) => {
    if (text.toLowerCase() !== supported.toLowerCase())
      throw new Error(`${text} is not supported: ${reason}`);
  };
}

function tracingOf(env: Environment): TracingChoices {
  const protocol = env.read('TRACING_EXPORTER_PROTOCOL', (text) =>
    readChoice(text, ['http', 'grpc'] as const),
  );
  return {
    protocol: protocol === 'http' ? 'http/protobuf' : protocol,
    samplingRate: env.read('TRACING_SAMPLING_RATE', parseSamplingRate),
    resource: {
      'service.name': env.text('TRACING_SERVICE_NAME'),
      'service.namespace': env.text('TRACING_SERVICE_NAMESPACE'),
      'service.instance.id': env.text('TRACING_SERVICE_INSTANCE_ID'),
    },
    defaultServiceName: 'RateLimit',
    defaultPropagators: ['tracecontext', 'b3'],
  };
}

/** envoyproxy/ratelimit takes any number, and treats one beyond the range as its end. */
function parseSamplingRate(text: string): number {
  return Number.isNaN(Number(text)) ? parseRatio(text) : Math.min(1, Math.max(0, Number(text)));
}

function grpcTlsOf(env: Environment): GrpcTls {
  const [cert = '', key = ''] = ['GRPC_SERVER_TLS_CERT', 'GRPC_SERVER_TLS_KEY'].map((name) => {
    if (env.text(name) === undefined) env.report(name, 'is required by GRPC_SERVER_USE_TLS');
    return env.text(name);
  });
  const [ca, san] = [env.text('GRPC_CLIENT_TLS_CACERT'), env.text('GRPC_CLIENT_TLS_SAN')];
  for (const name of ['GRPC_SERVER_TLS_CERT', 'GRPC_SERVER_TLS_KEY', 'GRPC_CLIENT_TLS_CACERT'])
    env.file(name);
  if (san && !ca)
    env.report(
      'GRPC_CLIENT_TLS_SAN',
      'needs GRPC_CLIENT_TLS_CACERT, or any client would be let in',
    );
  return { cert, key, ca, san };
}

function storeOf(url: string, env: Environment): RedisStoreOptions {
  return {
    ...placeOf(url, env),
    ...credentialsOf(env.text('REDIS_AUTH') ?? env.file('REDIS_AUTH_FILE')?.trim()),
    tls: env.flag('REDIS_TLS') ? redisTlsOf(env) : undefined,
    prefix: `${env.read('CACHE_KEY_PREFIX', (prefix) => parsePrefix(`${prefix}:`)) ?? ''}weirgate`,
    timeout: env.read('WEIRGATE_TIMEOUT', (text) => `${parseTimeout(text)}ms`),
    onFailure: env.read('WEIRGATE_ON_FAILURE', (text) => readChoice(text, FAILURE_MODES)),
  };
}

function placeOf(text: string, env: Environment): RedisStoreOptions {
  const type =
    env.read('REDIS_TYPE', (name) => readChoice(name, ['single', 'cluster', 'sentinel'])) ??
    'single';
  const items = text.split(',').map((item) => item.trim());
  if (type === 'single') {
    if (text.startsWith('/') || env.text('REDIS_SOCKET_TYPE')?.toLowerCase() === 'unix')
      return { socket: text };
    const url = text.includes('://') ? text : `redis://${text}`;
    parseRedisUrl(url);
    return { url };
  }
  const nodes = type === 'sentinel' ? items.slice(1) : items;
  if (nodes.length === 0)
    throw new Error("must be the primary's name and then the Sentinels, as in main,host:26379");
  for (const node of nodes) parseNodeAddress(node);
  if (type === 'cluster') return { cluster: nodes };
  return {
    sentinel: {
      name: items[0] as string,
      nodes,
      ...credentialsOf(env.text('REDIS_SENTINEL_AUTH')),
    },
  };
}

function credentialsOf(text: string | undefined): Credentials {
  const [, username, password] = /^(?:([^:]*):)?(.*)$/s.exec(text ?? '') ?? [];
  return { username: username || undefined, password: password || undefined };
}

function redisTlsOf(env: Environment): TlsOptions {
  return {
    ca: [env.file('REDIS_TLS_CACERT') ?? [], env.systemRoots()].flat().join('\n') || undefined,
    cert: env.file('REDIS_TLS_CLIENT_CERT'),
    key: env.file('REDIS_TLS_CLIENT_KEY'),
    ...(env.flag('REDIS_TLS_SKIP_HOSTNAME_VERIFICATION') && {
      checkServerIdentity: () => undefined,
    }),
  };
}
