// Makes the store's own ioredis connections, from its options or from a client that the user gave.

import { isIP } from 'node:net';
import { type Cluster, type ClusterNode, Redis, type RedisOptions } from 'ioredis';
import { settingsOf } from './node-redis.ts';
import {
  type Credentials,
  isIoredis,
  type NodeAddress,
  type NodeRedisClient,
  parseNodeAddress,
  parseRedisUrl,
  type RedisStoreOptions,
  type TlsOptions,
} from './options.ts';
import { passwordOptionsOf } from './password.ts';

export const CONNECT_TIMEOUT_MS = 2000;

const backOff = (attempt: number): number => Math.min(attempt * 50, 500);

/** By default ioredis queues commands while offline and resends them, which charges late or twice. */
const SAFE = {
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  reconnectOnError: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  enableAutoPipelining: false,
  lazyConnect: false,
  keyPrefix: '',
  stringNumbers: false,
  protocol: 2,
  replyMapping: 'legacy',
  maintNotifications: 'disabled',
  disableClientInfo: true,
  retryStrategy: backOff,
  connectTimeout: CONNECT_TIMEOUT_MS,
  disconnectTimeout: 100,
  // It needs INFO, which some servers lack. The heartbeat is the check.
  enableReadyCheck: false,
  role: 'master',
  failoverDetector: true,
  sentinelRetryStrategy: backOff,
  sentinelReconnectStrategy: backOff,
  sentinelCommandTimeout: 500,
} satisfies RedisOptions;

type NodeOptions = Credentials & {
  db?: number | undefined;
  family?: number | undefined;
  tls?: TlsOptions | undefined;
};

/** One primary, or the means to reach each node of a Cluster. */
export type Deployment =
  | { readonly connect: () => Redis; readonly seeds?: undefined }
  | { readonly connect: (node: NodeAddress) => Redis; readonly seeds: readonly NodeAddress[] };

export function deploymentOf(options: RedisStoreOptions): Deployment {
  const { url, socket, cluster, sentinel, client } = options;
  if (client && !isIoredis(client)) return nodeRedisLike(client);
  if (client?.isCluster) return clusterLike(client as Cluster);
  if (client) return { connect: () => (client as Redis).duplicate(SAFE) };

  const address = url === undefined ? undefined : parseRedisUrl(url);
  const tls = options.tls || address?.tls;
  const common: NodeOptions = {
    username: options.username ?? address?.username,
    ...passwordOptionsOf(options, address?.password),
    db: options.db ?? address?.db ?? 0,
    family: address?.family,
    tls: tls === true ? {} : tls || undefined,
  };
  if (cluster) return clusterOf(cluster.map(parseNodeAddress), common);
  if (socket) return { connect: () => new Redis({ ...common, path: socket, ...SAFE }) };
  if (address) return { connect: () => connectTo(address, common, address.host) };
  const sentinels = {
    name: sentinel?.name,
    sentinels: sentinel?.nodes.map(parseNodeAddress),
    sentinelUsername: sentinel?.username,
    sentinelPassword: sentinel?.password,
    sentinelTLS: common.tls,
    enableTLSForSentinelMode: common.tls !== undefined,
  };
  return { connect: () => new Redis({ ...common, ...sentinels, ...SAFE }) };
}

/** The prefix that a caller's client puts before every key, which its ACL may depend on. */
export function keyPrefixOf({ client }: RedisStoreOptions): string {
  return (client as Redis | Cluster | undefined)?.options?.keyPrefix ?? '';
}

function connectTo({ host, port }: NodeAddress, options: NodeOptions, name: string): Redis {
  // Hosted services choose their certificate by this name, and Node sends none by itself.
  const tls = options.tls && {
    ...options.tls,
    servername: options.tls.servername ?? (isIP(name) ? undefined : name),
  };
  return new Redis({ ...options, host, port, tls, ...SAFE });
}

function clusterOf(
  seeds: NodeAddress[],
  options: NodeOptions,
  translate = (node: NodeAddress): NodeAddress => node,
): Deployment {
  // A node that announces an IP address has a certificate for the name that the Cluster goes by.
  const nameOf = ({ host }: NodeAddress): string =>
    isIP(host) ? (seeds[0] as NodeAddress).host : host;
  return { seeds, connect: (node) => connectTo(translate(node), options, nameOf(node)) };
}

function nodeRedisLike(client: NodeRedisClient): Deployment {
  const { path, address, seeds, translate, ...options } = settingsOf(client);
  if (seeds) return clusterOf(seeds, options, translate);
  if (path) return { connect: () => new Redis({ ...options, path, ...SAFE }) };
  return { connect: () => connectTo(address, options, address.host) };
}

function clusterLike(client: Cluster): Deployment {
  const { redisOptions, natMap } = client.options;
  const { startupNodes } = client as unknown as { startupNodes: ClusterNode[] };
  const seeds = startupNodes.map((node): NodeAddress & RedisOptions => {
    if (typeof node === 'object')
      return { ...node, host: node.host ?? '127.0.0.1', port: Number(node.port ?? 6379) };
    if (typeof node === 'number') return { host: '127.0.0.1', port: node };
    const { tls, ...rest } = parseRedisUrl(node.includes('://') ? node : `redis://${node}`);
    return { ...rest, tls: tls ? {} : undefined };
  });
  return clusterOf(seeds, { ...seeds[0], ...redisOptions } as NodeOptions, (node) => {
    const name = `${node.host}:${node.port}`;
    return (typeof natMap === 'function' ? natMap(name) : natMap?.[name]) ?? node;
  });
}
