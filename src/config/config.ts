import type { PostgresOptions } from '../customers/database/postgres/connection.ts';
import type { Webhook } from '../customers/events/event.ts';
import type { Trust } from '../http/address.ts';
import type { Directory } from '../policy/directory.ts';
import type { Policy } from '../policy/policy.ts';
import type { Rule } from '../policy/rule.ts';
import type { RedisStoreOptions } from '../stores/redis/options.ts';
import type { Certificate, Endpoint } from '../transport/listen.ts';

export const PROXY_NAMES = [
  'nginx',
  'ingress-nginx',
  'caddy',
  'traefik',
  'envoy',
  'haproxy',
] as const;
export type ProxyName = (typeof PROXY_NAMES)[number];

export interface Admin {
  readonly listen: Endpoint;
  /** Undefined if only loopback is served. */
  readonly tokens: readonly AdminToken[] | undefined;
}

export type AdminRole = 'viewer' | 'support' | 'admin';

export interface AdminToken {
  /** The name of its holder. A token that stands alone is called `admin`. */
  readonly name: string;
  readonly secret: string;
  readonly role: AdminRole;
}

export interface ExtProcSettings {
  readonly listen: Endpoint;
  /** With `ca`, Envoy must show a certificate that it has signed. */
  readonly tls: (Certificate & { readonly ca?: string | undefined }) | undefined;
}

export interface DecisionApiSettings {
  readonly listen: Endpoint;
  /** Undefined if only loopback is served. */
  readonly token: string | undefined;
  readonly tls: Certificate | undefined;
  /** How long the slots of a decision that nobody settles are held. */
  readonly slotTimeoutMs: number;
}

/** A policy file, checked and ready to use: its policy, and the settings of the server. */
export interface Config extends Policy {
  readonly listen: Endpoint;
  /** The first is the default. */
  readonly tls: readonly Certificate[] | undefined;
  /** The peers that must begin with a PROXY header. Undefined without `proxyProtocol`. */
  readonly balancers: Trust | undefined;
  /** The proxy that asks for decisions, in place of routes. */
  readonly forwardAuth: ProxyName | undefined;
  readonly extProc: ExtProcSettings | undefined;
  readonly decisionApi: DecisionApiSettings | undefined;
  /** Undefined for the memory store. */
  readonly store: RedisStoreOptions | undefined;
  /** Undefined for the state folder, or in a fleet for none. */
  readonly database: PostgresOptions | 'none' | undefined;
  /** The state folder as it is written, which may be `none`. */
  readonly state: string | undefined;
  readonly workers: number;
  readonly admin: Admin | undefined;
  readonly webhooks: readonly Webhook[];
  readonly directory: Directory;
  /** The limits that this process leaves out: in a gateway those with `at: app`, and in a middleware the rest. */
  readonly elsewhere: readonly Rule[];
  /** Whether it has `trustedProxies`. Without that, a middleware follows its framework. */
  readonly namesProxies: boolean;
  /** A hash of the settings as they are written, without those that differ from node to node. */
  readonly hash: string;
  readonly maxKeys: number;
  readonly maxConnections: number | undefined;
  /** The bytes that all requests together may hold. */
  readonly maxBuffered: number;
  readonly drainDelayMs: number;
  readonly drainTimeoutMs: number;
}
