// The options of a fleet's store that do not depend on which server it uses.

export const FAILURE_MODES = ['local', 'allow', 'deny'] as const;
export type FailureMode = (typeof FAILURE_MODES)[number];

export interface StoreStatus {
  /** Whether some or all decisions are being made without Redis. */
  readonly degraded: boolean;
  /** Why, when they are. It never holds a password. */
  readonly cause?: string;
}

/** Two nodes define one limit differently, and have for longer than a rollout takes. */
export interface LimitConflict {
  /** The limit's name. */
  readonly limit: string;
  /** This node's definition and the other's, such as `token-bucket 5/min`. */
  readonly ours: string;
  readonly theirs: string;
}

export interface FleetOptions {
  /** How to decide without Redis. Default: `local`. */
  onFailure?: FailureMode | undefined;
  /** For `periodic` limits that have none of their own. Default: `200ms`. */
  syncInterval?: string | undefined;
  /** The most keys of each limit whose last balance is kept for an outage. Default: 1,000,000. */
  maxKeys?: number | undefined;
  /** The fewest nodes to share among in an outage, even before Redis has answered. Default: 1. */
  minNodes?: number | undefined;
  /** @internal How many nodes had each limit, by its name, when this one last ran. */
  rememberedNodes?: Readonly<Record<string, number>> | undefined;
  /** @internal Called with those counts whenever one of them changes. */
  onNodes?: ((nodes: Record<string, number>) => void) | undefined;
  /** @internal Set by a server that saves balances, so that its heartbeats find the gaps to restore. */
  findsGaps?: boolean | undefined;
  /** Called as an outage begins and as it ends. Default: a line on standard error. */
  onStatus?: ((status: StoreStatus) => void) | undefined;
  /** Called once for each conflict. Default: a line on standard error. */
  onConflict?: ((conflict: LimitConflict) => void) | undefined;
}
