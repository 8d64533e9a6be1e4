// What a front knows of tracing. observe/tracing/ implements it, and is loaded only when it is asked for.

/** The head of a request, which names the trace that its span belongs to. */
export interface TracedHead {
  readonly method: string;
  readonly target: string;
  readonly authority?: string | undefined;
  /** Names and values in turn. */
  readonly rawHeaders: readonly string[];
  readonly peer?: { readonly text: string };
  readonly isGrpc?: boolean | undefined;
  /** Set if it is malformed. */
  readonly fault?: string | undefined;
}

/** How a request came to a server of ours, and how it was answered. */
export interface Served {
  /** Of HTTP. */
  readonly version: string;
  readonly isSecure?: boolean;
  /** 0 if no response began. */
  readonly status: number;
  /** The status that a gRPC call ended with. */
  readonly grpcStatus?: number | undefined;
  /** Whether the caller left before the end of the response. */
  readonly gone: boolean;
}

/** What a span says of the decision. It has no key, since a key may be a secret. */
export interface Verdict {
  readonly allowed: boolean;
  readonly cause?: string | undefined;
  readonly limitedBy?: string | undefined;
  readonly retryAfterMs?: number | undefined;
  readonly degraded?: boolean | undefined;
  readonly queuedMs?: number;
  readonly requestId?: string;
  /** The client's, behind any proxies. */
  readonly address?: string;
  readonly consumer?: string | undefined;
  readonly tenant?: string | undefined;
  readonly plan?: string | undefined;
  /** The domain of a call from Envoy. */
  readonly domain?: string;
}

/** One request's span. */
export interface Span {
  readonly traceId: string;
  /** One that is not sampled only passes its trace on, and need not be ended. */
  readonly isSampled: boolean;
  /** Headers that make it the parent of the next hop. */
  headers(): [name: string, value: string][];
  /** Whether `headers` takes the place of a caller's header with this lower-case name. */
  replaces(name: string): boolean;
  decided(verdict: Verdict): void;
  end(served: Served | undefined): void;
}

export interface Tracer {
  startSpan(head: TracedHead): Span;
}

/** What a command's own variables say of tracing. These come before OpenTelemetry's. */
export interface TracingChoices {
  readonly protocol?: 'http/protobuf' | 'grpc' | undefined;
  readonly samplingRate?: number | undefined;
  readonly resource?: Readonly<Record<string, string | undefined>>;
  /** For when no variable names the service. */
  readonly defaultServiceName?: string;
  readonly defaultPropagators?: readonly ('tracecontext' | 'b3')[];
}
