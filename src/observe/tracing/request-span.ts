// A request's span, in OpenTelemetry's semantic conventions for HTTP and RPC servers.

import {
  type Attributes,
  type Context,
  type Span as SdkSpan,
  type Tracer as SdkTracer,
  SpanKind,
  SpanStatusCode,
} from '@opentelemetry/api';
import { GRPC_STATUSES, GrpcStatus } from '../../core/grpc-status.ts';
import { copyOf } from '../../core/text.ts';
import type { Served, Span, TracedHead, Verdict } from '../../core/tracing.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import type { Propagation } from './propagation.ts';

const MAX_TEXT_LENGTH = 256;

const METHODS = new Set('CONNECT DELETE GET HEAD OPTIONS PATCH POST PUT QUERY TRACE'.split(' '));
const GRPC_PATH = /^\/[\w.]+\/\w+$/;

/** The other statuses are the caller's doing, and so no error of a server's span. */
const GRPC_ERRORS = /^(UNKNOWN|DEADLINE_EXCEEDED|UNIMPLEMENTED|INTERNAL|UNAVAILABLE|DATA_LOSS)$/;

export class RequestSpan implements Span {
  readonly traceId: string;
  readonly isSampled: boolean;
  private readonly context: Context;
  private readonly span: SdkSpan;
  private readonly isGrpc: boolean;

  constructor(
    tracer: SdkTracer,
    private readonly propagation: Propagation,
    head: TracedHead,
  ) {
    const { method, target, rawHeaders } = head;
    this.isGrpc = head.isGrpc === true && GRPC_PATH.test(target);
    const httpName = METHODS.has(method) ? method : 'HTTP';
    const name = this.isGrpc ? (bounded(target.slice(1)) as string) : httpName;
    this.context = propagation.contextOf(rawHeaders);
    this.span = tracer.startSpan(name, { kind: SpanKind.SERVER }, this.context);
    this.traceId = this.span.spanContext().traceId;
    this.isSampled = this.span.isRecording();
    if (!this.isSampled) return;
    this.span.setAttributes(attributesOf(head));
    if (this.isGrpc) this.span.setAttributes({ 'rpc.system.name': 'grpc', 'rpc.method': name });
  }

  headers(): [string, string][] {
    return this.propagation.headersFor(this.span, this.context);
  }

  replaces(name: string): boolean {
    return this.propagation.replaced.has(name);
  }

  decided(verdict: Verdict): void {
    this.span.setAttributes({
      'client.address': bounded(verdict.address),
      'weirgate.allowed': verdict.allowed,
      'weirgate.cause': verdict.cause,
      'weirgate.limit': bounded(verdict.limitedBy),
      'weirgate.retry_after_ms': Number.isFinite(verdict.retryAfterMs)
        ? verdict.retryAfterMs
        : undefined,
      'weirgate.degraded': verdict.degraded ?? false,
      'weirgate.queued_ms': verdict.queuedMs,
      'weirgate.request_id': bounded(verdict.requestId),
      'weirgate.consumer': bounded(verdict.consumer),
      'weirgate.tenant': bounded(verdict.tenant),
      'weirgate.plan': bounded(verdict.plan),
      'weirgate.domain': bounded(verdict.domain),
    });
  }

  end(served: Served | undefined): void {
    if (served) this.describe(served);
    this.span.end();
  }

  private describe({ version, isSecure, status, grpcStatus, gone }: Served): void {
    const code = grpcStatus ?? (gone ? GrpcStatus.CANCELLED : undefined);
    const rpcStatus =
      this.isGrpc && code !== undefined ? (GRPC_STATUSES[code] ?? 'UNKNOWN') : undefined;
    const httpError = status >= 500 ? `${status}` : undefined;
    const error = GRPC_ERRORS.test(rpcStatus ?? '') ? rpcStatus : httpError;
    this.span.setAttributes({
      'network.protocol.version': version || undefined,
      'url.scheme': isSecure === undefined ? undefined : isSecure ? 'https' : 'http',
      'http.response.status_code': status || undefined,
      'rpc.response.status_code': rpcStatus,
      'error.type': error,
      'weirgate.caller_left': gone || undefined,
    });
    if (error) this.span.setStatus({ code: SpanStatusCode.ERROR });
  }
}

function attributesOf(head: TracedHead): Attributes {
  const { method, target, authority, rawHeaders, peer, fault } = head;
  // A malformed target or host may be a whole URL, with a password in it.
  const [path] = (fault ? undefined : /^\/[^?#]*/.exec(target)) ?? [];
  const [, host, port] = (fault ? undefined : /^(.+?)(?::(\d{1,5}))?$/.exec(authority ?? '')) ?? [];
  return {
    'http.request.method': METHODS.has(method) ? method : '_OTHER',
    'http.request.method_original': METHODS.has(method) ? undefined : bounded(method),
    'url.path': bounded(path),
    'server.address': bounded(host?.replace(/^\[(.*)\]$/, '$1')),
    'server.port': port ? Number(port) : undefined,
    'network.peer.address': peer?.text,
    'user_agent.original': bounded(valuesOfHeader(rawHeaders, 'user-agent')[0]),
  };
}

/** A caller's text is cut and copied, so that a span which waits to be sent holds little memory. */
const bounded = (text: string | undefined): string | undefined =>
  text && copyOf(text.slice(0, MAX_TEXT_LENGTH).toWellFormed());
