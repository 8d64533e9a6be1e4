/** How to reach an upstream. */
export interface UpstreamSettings {
  /** The servers of its pool. */
  readonly urls: readonly URL[];
  /** How long it may take to connect, and then to begin its answer. */
  readonly timeoutMs: number;
  /** How long an answer that has begun may stand still. */
  readonly idleTimeoutMs: number;
  /** PEM certificates to trust in place of the usual ones. */
  readonly ca: string | undefined;
}
