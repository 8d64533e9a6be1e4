// Reads the settings of a node-redis client, so that ioredis connections can be made from them.

import {
  type Credentials,
  type NodeAddress,
  type NodeRedisClient,
  parseRedisUrl,
  type TlsOptions,
} from './options.ts';

/** The options of node-redis that say where a server is, and how to be let in. */
interface ClientOptions extends Credentials {
  readonly url?: string;
  readonly database?: number;
  readonly credentialsProvider?: unknown;
  readonly socket?: Partial<NodeAddress> &
    TlsOptions & { path?: string; family?: number; tls?: boolean };
}

interface ClusterOptions {
  readonly rootNodes: readonly ClientOptions[];
  readonly defaults?: ClientOptions;
  readonly nodeAddressMap?:
    | Record<string, NodeAddress>
    | ((name: string) => NodeAddress | undefined);
}

interface Settings extends Credentials {
  readonly address: NodeAddress;
  readonly path: string | undefined;
  readonly db: number;
  readonly family: number | undefined;
  readonly tls: TlsOptions | undefined;
  /** Set for a Cluster. */
  readonly seeds?: NodeAddress[];
  readonly translate?: (node: NodeAddress) => NodeAddress;
}

/** The store has connections of its own, since a shared one would queue and resend its calls. */
export function settingsOf(client: NodeRedisClient): Settings {
  // A Cluster has no public way to its options.
  const { options, _options: cluster } = client as {
    options?: ClientOptions;
    _options?: ClusterOptions;
  };
  if (cluster?.rootNodes?.[0]) return clusterSettingsOf(cluster);
  // Version 4 has no options at all for a server on localhost.
  if ('options' in client) return serverSettingsOf(options ?? {});
  throw new RangeError(
    'redisStore: client: this kind of node-redis client hides its settings: give url or sentinel',
  );
}

function serverSettingsOf({ url, socket = {}, ...options }: ClientOptions): Settings {
  const { host, port, path, family, tls, ...tlsOptions } = socket;
  // node-redis ignores a query.
  const named = url === undefined || path ? undefined : parseRedisUrl(url.replace(/\?.*/, ''));
  const username = options.username ?? named?.username;
  const password = options.password ?? named?.password;
  if (options.credentialsProvider && username === undefined && password === undefined) {
    throw new RangeError(
      'redisStore: client: a credentialsProvider cannot be copied: give url and password, which may be a function',
    );
  }
  return {
    address: { host: named?.host ?? host ?? 'localhost', port: named?.port ?? port ?? 6379 },
    path,
    family,
    username,
    password,
    db: options.database ?? named?.db ?? 0,
    tls: tls || named?.tls ? tlsOptions : undefined,
  };
}

function clusterSettingsOf({ rootNodes, defaults, nodeAddressMap }: ClusterOptions): Settings {
  const roots = rootNodes.map((node) =>
    serverSettingsOf({ ...defaults, ...node, socket: { ...defaults?.socket, ...node.socket } }),
  );
  return {
    ...(roots[0] as Settings),
    seeds: roots.map(({ address }) => address),
    translate(node) {
      const name = `${node.host}:${node.port}`;
      return (
        (typeof nodeAddressMap === 'function' ? nodeAddressMap(name) : nodeAddressMap?.[name]) ??
        node
      );
    },
  };
}
