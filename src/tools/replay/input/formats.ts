// The log formats that replay detects by itself. To add one, add an entry here and a line to its test.

import { percentDecode } from '../../../core/text.ts';

/** How to read one program's log, where the usual field names are not enough. */
export interface Format {
  readonly name: string;
  /** For each role, such as `time` or `path`, the field names to try in order. */
  readonly roles?: Readonly<Record<string, string>>;
  /** Set if its times mark the end of a request. The value is their resolution. */
  readonly endStepMs?: number;
  /** How far out of order its lines may be, if that is more than a server's. */
  readonly windowMs?: number;
  /** Rows to skip, as they are no request to this server. With `besideAny`, only if the log also has a row that matches that. */
  readonly ignores?: {
    readonly field: string;
    readonly value: RegExp;
    readonly besideAny?: RegExp;
  };
  /** Whether the logged X-Forwarded-For already ends with the peer, which must not count twice. */
  readonly appendsPeer?: boolean;
  /** Undoes what it does to keep spaces out of a header's value. */
  readonly decodeHeader?: (logged: string) => string;
}

export interface TextFormat extends Format {
  /** An nginx `log_format`, and then any parts that may follow it. `$_` is an ignored field. */
  readonly line: readonly string[];
}

/** A format of named fields, as JSON lines or as a table. */
export interface NamedFormat extends Format {
  /** The fields whose presence identifies this format. */
  readonly has: readonly string[];
  /** The JSON objects that hold every header, and the headers whose values are withheld. */
  readonly headers?: {
    readonly request: string;
    readonly response: string;
    readonly hidden: readonly string[];
  };
}

const MINUTE_MS = 60_000;

const common = (time: string): string =>
  `$remote_addr $_ $remote_user [$${time}] "$request" $status $_`;
const AGENT = ' "$http_referer" "$http_user_agent"';
const FORWARDED = ' "$x_forwarded_for"';
const ENVOY =
  '[$start_time] "$request" $status $envoy_details $duration_ms $_ "$http_x_forwarded_for" "$http_user_agent" "$_" "$authority"';
const AWS_LOAD_BALANCER_FIELDS =
  '$_ $remote_addr:$remote_port $_ $_ $_ $_ $status $_ $_ $_ "$request" "$http_user_agent"';

// A sidecar also logs the calls that its own application makes. A gateway has only outbound ones.
const OUTBOUND = {
  field: 'upstream_cluster',
  value: /^(outbound\||Passthrough)/,
  besideAny: /^inbound\|/,
};

/** Order matters: list a format before any shorter one that matches the start of its lines. */
export const TEXT_FORMATS: readonly TextFormat[] = [
  {
    name: 'traefik',
    line: [`${common('start_time')}${AGENT} $_ "$_" "$_" $\{duration_ms}ms`],
  },
  {
    name: 'ingress-nginx',
    line: [`${common('time_local')}${AGENT} $request_length $request_time [$_]`],
  },
  { name: 'combined', line: [common('time_local'), AGENT, FORWARDED] },
  { name: 'combined', line: [`$virtual_host ${common('time_local')}`, AGENT, FORWARDED] },
  {
    name: 'istio',
    line: [`${ENVOY} "$_" $upstream_cluster $_ $_ $remote_addr:$remote_port`],
    appendsPeer: true,
    ignores: OUTBOUND,
  },
  { name: 'envoy', line: [ENVOY], roles: { address: 'http_x_forwarded_for' } },
  {
    name: 'haproxy',
    line: [
      '$remote_addr:$remote_port [$start_time] $_ $_ $_/$_/$_/$_/$duration_ms $status $_ $_ $_ $_ $_ $_ $haproxy_captures"$request"',
    ],
  },
  {
    name: 'uwsgi',
    line: [
      '[pid: $_] $remote_addr ($remote_user) {$_} [$start_time] $request_method $request_uri => generated $_ bytes in $duration_ms msecs$uwsgi_details(HTTP/$_ $status)',
    ],
  },
  {
    name: 'alb',
    line: [`$_ $end_time ${AWS_LOAD_BALANCER_FIELDS} $_ $_ $_ "$_" "$_" "$_" $_ $start_time`],
    roles: { end: 'end_time' },
    windowMs: 10 * MINUTE_MS,
  },
  { name: 'elb', line: [`$start_time ${AWS_LOAD_BALANCER_FIELDS}`], windowMs: 10 * MINUTE_MS },
];

const W3C_ROLES = {
  time: 'time',
  address: 'c-ip',
  method: 'cs-method',
  path: 'cs-uri-stem cs-uri',
  query: 'cs-uri-query',
  host: 'cs-host',
  status: 'sc-status',
  'header:user-agent': 'cs(User-Agent)',
  'header:referer': 'cs(Referer)',
};

export const IIS: NamedFormat = {
  name: 'iis',
  has: ['sc-win32-status', 'time'],
  roles: { ...W3C_ROLES, ms: 'time-taken', 'header:cookie': 'cs(Cookie)' },
  endStepMs: 1000,
  decodeHeader: (logged) => logged.replaceAll('+', ' '),
};

const NAMED_FORMATS: readonly NamedFormat[] = [
  {
    name: 'caddy',
    has: ['ts', 'request.uri', 'duration'],
    roles: { seconds: 'duration' },
    endStepMs: 1,
    // The error log tells of a failed request a second time.
    ignores: { field: 'logger', value: /^http\.log\.error/ },
    headers: {
      request: 'request.headers',
      response: 'resp_headers',
      hidden: ['authorization', 'cookie'],
    },
  },
  {
    name: 'kong',
    has: ['started_at', 'client_ip', 'request.uri'],
    roles: {
      time: 'started_at',
      host: 'request.headers.host',
      status: 'response.status',
      ms: 'latencies.request',
      key: 'consumer.username',
    },
    headers: {
      request: 'request.headers',
      response: 'response.headers',
      hidden: ['authorization'],
    },
  },
  {
    name: 'traefik',
    has: ['RequestPath', 'DownstreamStatus'],
    roles: {
      time: 'StartUTC StartLocal time',
      address: 'ClientHost ClientAddr',
      path: 'RequestPath',
      host: 'RequestHost',
      status: 'DownstreamStatus',
      ns: 'Duration',
    },
  },
  {
    name: 'envoy',
    has: ['start_time', 'response_code', 'response_flags'],
    roles: {
      time: 'start_time',
      address: 'downstream_remote_address x-forwarded-for',
      path: 'x-envoy-origin-path path',
      ms: 'duration',
    },
    appendsPeer: true,
    ignores: OUTBOUND,
  },
  {
    name: 'cloudflare',
    has: ['EdgeStartTimestamp'],
    roles: {
      time: 'EdgeStartTimestamp',
      end: 'EdgeEndTimestamp',
      method: 'ClientRequestMethod',
      path: 'ClientRequestURI ClientRequestPath',
      host: 'ClientRequestHost',
      status: 'EdgeResponseStatus',
      'header:user-agent': 'ClientRequestUserAgent',
      'header:referer': 'ClientRequestReferer',
    },
    windowMs: 10 * MINUTE_MS,
  },
  {
    name: 'cloudfront',
    has: ['x-edge-location', 'time'],
    roles: {
      ...W3C_ROLES,
      host: 'x-host-header cs(Host)',
      seconds: 'time-taken',
    },
    endStepMs: 1000,
    // One file gathers up to an hour's lines from every edge location.
    windowMs: 60 * MINUTE_MS,
    decodeHeader: percentDecode,
  },
  IIS,
  // The unit of time-taken differs between the programs that write this, so it must be named.
  { name: 'w3c', has: ['c-ip', 'time'], roles: W3C_ROLES },
];

export const formatWith = (names: readonly string[]): NamedFormat | undefined =>
  NAMED_FORMATS.find(({ has }) => has.every((name) => names.includes(name)));
