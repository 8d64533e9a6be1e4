/** One server of an upstream. */
export interface UpstreamUrl {
  /** Its name in logs and metrics, such as `http://10.0.0.5:3000` or `unix:/run/app.sock`. */
  readonly origin: string;
  /** The Host that it gets, unless it is given another. */
  readonly host: string;
  readonly isSecure: boolean;
  readonly place: { readonly host: string; readonly port: number } | { readonly path: string };
}

/** How to talk TLS to an upstream. Each text is PEM, but for the name. */
export interface UpstreamTls {
  /** The certificates to trust in place of the usual ones. */
  readonly ca?: string | undefined;
  /** The name to ask for and to check, in place of the URL's. */
  readonly servername?: string | undefined;
  /** Our own certificate and its key, for a server that asks for one. */
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

/** How to reach an upstream. */
export interface UpstreamSettings {
  /** The servers of its pool. */
  readonly urls: readonly UpstreamUrl[];
  /** Whether every request goes over HTTP/2. A gRPC call always does, and a WebSocket never. */
  readonly usesHttp2: boolean;
  /** How long it may take to connect, and then to begin its answer. */
  readonly timeoutMs: number;
  /** How long an answer that has begun may stand still. */
  readonly idleTimeoutMs: number;
  readonly tls: UpstreamTls;
}
