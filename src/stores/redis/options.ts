// The options of `redisStore`, and their checks.

import { parseSyncInterval } from '../../algorithms/limit-options.ts';
import { parseDurationWithin } from '../../core/duration.ts';
import { readChoice, readWholeNumber } from '../../core/values.ts';
import { FAILURE_MODES, type FleetOptions } from '../fleet/options.ts';

export interface TlsOptions {
  /** PEM text of the certificates to trust. */
  ca?: string | undefined;
  /** PEM text of a client certificate and its key. */
  cert?: string | undefined;
  key?: string | undefined;
  /** The name to expect in the server's certificate. Default: its host. */
  servername?: string | undefined;
}

export interface Credentials {
  username?: string | undefined;
  password?: string | undefined;
}

/** Gives the password that is valid now. */
export type ReadPassword = () => string | Promise<string>;

/** An ioredis `Redis` or `Cluster`. The store copies its settings, and leaves it alone. */
export interface IoredisClient {
  readonly options: object;
  readonly isCluster: boolean;
}

/** What node-redis's `createClient` or `createCluster` gives. Its settings are copied too. */
export interface NodeRedisClient {
  readonly isOpen: boolean;
  duplicate(): unknown;
}

export type RedisClient = IoredisClient | NodeRedisClient;

export const isIoredis = (client: RedisClient): client is IoredisClient =>
  typeof (client as IoredisClient).isCluster === 'boolean';

/** Give one of `url`, `socket`, `cluster`, `sentinel` and `client`. */
export interface RedisStoreOptions extends FleetOptions {
  /** `redis://` or `rediss://`, with a user, password and database if need be. */
  url?: string | undefined;
  /** The path of a Unix socket. */
  socket?: string | undefined;
  /** Some nodes of a Cluster, as `host:port`. */
  cluster?: readonly string[] | undefined;
  /** The primary's name, and Sentinels as `host:port`. These credentials are the Sentinels' own. */
  sentinel?: ({ name: string; nodes: readonly string[] } & Credentials) | undefined;
  client?: RedisClient | undefined;
  username?: string | undefined;
  /** A function is called for each new connection, so the password can rotate. */
  password?: string | ReadPassword | undefined;
  /** A file that holds the password. It is read for each new connection. */
  passwordFile?: string | undefined;
  db?: number | undefined;
  tls?: boolean | TlsOptions | undefined;
  /** What every key starts with. Nodes with one prefix are one fleet. Default: `weirgate`. */
  prefix?: string | undefined;
  /** The longest that a decision waits for Redis. Default: `100ms`. */
  timeout?: string | undefined;
}

export const DEFAULT_PREFIX = 'weirgate';

export interface NodeAddress {
  readonly host: string;
  readonly port: number;
}

export interface RedisUrl extends NodeAddress, Credentials {
  readonly db: number | undefined;
  readonly tls: boolean;
  /** The IP version to look the host up in, or 0 for either. */
  readonly family?: number;
}

// No message here repeats a URL or an address, which could hold a password.

export function parseRedisUrl(text: string): RedisUrl {
  const url = URL.parse(text.trim());
  const db = url && /^\/?(\d*)$/.exec(url.pathname)?.[1];
  if (!url?.hostname || !/^rediss?:$/.test(url.protocol) || db == null || url.hash) {
    throw new RangeError(
      'must be a URL such as redis://host:6379 or rediss://user:password@host:6380/0, with signs in a password percent-encoded',
    );
  }
  return {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port: Number(url.port || 6379),
    username: decodeCredential(url.username),
    password: decodeCredential(url.password),
    db: db === '' ? undefined : Number(db),
    tls: url.protocol === 'rediss:',
    ...(url.search && { family: familyIn(url.search) }),
  };
}

function familyIn(query: string): number {
  const family = /^\?family=([046])$/.exec(query)?.[1];
  if (family !== undefined) return Number(family);
  throw new RangeError(
    'can have only family=0, 4 or 6 after its ?: give other settings beside url',
  );
}

function decodeCredential(text: string): string | undefined {
  try {
    return decodeURIComponent(text) || undefined;
  } catch {
    throw new RangeError('has a % in its user name or password: write it as %25');
  }
}

export function parseNodeAddress(text: string): NodeAddress {
  const [, ipv6, name, port] = /^(?:\[(.+)\]|([\w.-]+)):(\d+)$/.exec(String(text).trim()) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined || Number(port) > 65_535) {
    throw new RangeError('each node must be host:port, such as 10.0.0.1:6379');
  }
  return { host, port: Number(port) };
}

export function parsePrefix(text: string): string {
  if (/[{}]/.test(text)) throw new RangeError('cannot hold { or }, which choose a Cluster slot');
  return text.replace(/:$/, '');
}

export function parseTimeout(text: string): number {
  return parseDurationWithin(text, '1ms', '1min');
}

const PLACES = ['url', 'socket', 'cluster', 'sentinel', 'client'] as const;

/** A client brings its own. */
const CONNECTION_SETTINGS = ['username', 'password', 'passwordFile', 'db', 'tls'] as const;

/** What is wrong with the options as a whole, if anything. */
export function conflictIn(options: RedisStoreOptions): string | undefined {
  if (PLACES.filter((place) => options[place] !== undefined).length !== 1) {
    return 'needs exactly one of url, socket, cluster and sentinel';
  }
  if (options.password !== undefined && options.passwordFile !== undefined) {
    return 'cannot have both password and passwordFile';
  }
  const ignored = options.client && CONNECTION_SETTINGS.find((key) => options[key] !== undefined);
  if (ignored) return `cannot have ${ignored} with client, whose own settings are used: give url`;
  return options.cluster && options.db
    ? 'cannot have a db with cluster, which has only 0'
    : undefined;
}

function checkNodes(nodes: readonly string[]): void {
  if (!Array.isArray(nodes) || nodes.length === 0) throw new RangeError('needs a list of nodes');
  for (const node of nodes) parseNodeAddress(node);
}

const anything = (): void => {};

type Option = Exclude<keyof RedisStoreOptions, (typeof INTERNAL)[number]>;

const CHECKS: {
  [Key in Option]: (value: NonNullable<RedisStoreOptions[Key]>) => void;
} = {
  url: parseRedisUrl,
  socket: anything,
  cluster: checkNodes,
  sentinel: ({ name, nodes }) => {
    if (!name) throw new RangeError("needs the primary's name");
    checkNodes(nodes);
  },
  client: (client) => {
    // Another library's client has options too, and they would be taken for ioredis's defaults.
    const isKnown = isIoredis(client)
      ? typeof client.options === 'object'
      : typeof client.isOpen === 'boolean';
    if (!isKnown) {
      throw new RangeError(
        "must be a client of ioredis or node-redis: for any other, give the server's URL",
      );
    }
  },
  username: anything,
  password: anything,
  passwordFile: (path) => {
    if (typeof path !== 'string' || path === '') throw new RangeError('must be the path of a file');
  },
  db: (db) => readWholeNumber(db, 0),
  tls: anything,
  prefix: parsePrefix,
  timeout: parseTimeout,
  syncInterval: parseSyncInterval,
  onFailure: (mode) => readChoice(mode, FAILURE_MODES),
  maxKeys: (count) => readWholeNumber(count, 1),
  minNodes: (count) => readWholeNumber(count, 1),
  onStatus: anything,
  onConflict: anything,
};

/** The server sets these, to remember the fleet's size through a restart. */
const INTERNAL = ['rememberedNodes', 'onNodes', 'findsGaps'] as const;

export function checkOptions(options: RedisStoreOptions): void {
  for (const [key, value] of Object.entries(options)) {
    if (INTERNAL.some((name) => name === key)) continue;
    try {
      if (!Object.hasOwn(CHECKS, key))
        throw new Error(`is not one of ${Object.keys(CHECKS).join(', ')}`);
      if (value !== undefined) CHECKS[key as Option](value as never);
    } catch (error) {
      throw new RangeError(`redisStore: ${key}: ${(error as Error).message}`);
    }
  }
  const conflict = conflictIn(options);
  if (conflict) throw new RangeError(`redisStore ${conflict}`);
}
