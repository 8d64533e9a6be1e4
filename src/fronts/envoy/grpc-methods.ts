import { GrpcStatus } from '../../core/grpc-status.ts';
import { copyOf } from '../../core/text.ts';
import type { Tracer } from '../../core/tracing.ts';
import { GrpcError } from '../../transport/grpc/messages.ts';
import type { GrpcCall, GrpcMethod } from '../../transport/grpc/server.ts';
import type { RateLimitRequest } from './messages.ts';
import {
  decodeHealthRequest,
  decodeRequest,
  encodeHealth,
  encodeResponse,
  SHOULD_RATE_LIMIT,
} from './protocol.ts';
import type { RateLimitService } from './service.ts';

// Time for the answer to get back, and for a timer to be late.
const REPLY_MARGIN_MS = 7;
const WATCH_MS = 250;

const [SERVING, NOT_SERVING, SERVICE_UNKNOWN] = [1, 2, 3];

/** The rate limit service and the health service, as gRPC methods. */
export class GrpcMethods {
  readonly byPath = new Map<string, GrpcMethod>([
    [SHOULD_RATE_LIMIT, (request, call) => this.shouldRateLimit(request, call)],
    ['/grpc.health.v1.Health/Check', (request, call) => this.check(request, call)],
    ['/grpc.health.v1.Health/Watch', (request, call) => this.watch(request, call)],
  ]);
  private readonly watchers = new Map<GrpcCall, () => void>();
  private isClosed = false;
  private readonly timer = setInterval(() => this.tellWatchers(), WATCH_MS).unref();

  constructor(
    private readonly service: RateLimitService,
    private readonly isHealthy: () => boolean,
    private readonly tracer?: Tracer,
  ) {}

  /** Tells each watcher the last status, and ends its call. */
  close(): void {
    this.isClosed = true;
    clearInterval(this.timer);
    this.tellWatchers();
    for (const call of this.watchers.keys()) call.end();
  }

  private shouldRateLimit(request: Buffer, call: GrpcCall): void {
    const {
      timeoutMs,
      stream: { arrivedAt },
    } = call;
    // Envoy lets a request through when its call times out, so the wait for Redis must end before that.
    const deadline = arrivedAt + Math.max(timeoutMs - REPLY_MARGIN_MS, timeoutMs / 2);
    this.answer(decodeRequest(request), deadline, call);
  }

  private async answer(request: RateLimitRequest, deadline: number, call: GrpcCall): Promise<void> {
    const { stream } = call;
    const span = this.tracer?.startSpan({
      method: 'POST',
      target: SHOULD_RATE_LIMIT,
      isGrpc: true,
      authority: stream.headers.get(':authority'),
      rawHeaders: [...stream.headers].flat(),
    });
    let grpcStatus = GrpcStatus.OK;
    let gone = false;
    try {
      const response = await this.service.shouldRateLimit(request, call, span, deadline);
      gone = stream.isClosed;
      call.send(encodeResponse(response));
      call.end();
    } catch (error) {
      grpcStatus = GrpcStatus.UNKNOWN;
      gone = stream.isClosed;
      call.fail(grpcStatus, (error as Error).message);
    }
    span?.end({ version: '2', status: 200, grpcStatus: gone ? undefined : grpcStatus, gone });
    this.served('ShouldRateLimit', call);
  }

  private check(request: Buffer, call: GrpcCall): void {
    const health = this.healthOf(decodeHealthRequest(request));
    this.served('Check', call);
    if (health === SERVICE_UNKNOWN) throw new GrpcError(GrpcStatus.NOT_FOUND, 'unknown service');
    call.send(encodeHealth(health));
    call.end();
  }

  private watch(request: Buffer, call: GrpcCall): void {
    // A watcher keeps its name for as long as it lasts, and ours are short.
    const name = copyOf(decodeHealthRequest(request).slice(0, 64));
    let told: number | undefined;
    const tell = (): void => {
      const health = this.healthOf(name);
      if (health !== told) call.send(encodeHealth(health));
      told = health;
    };
    tell();
    if (this.isClosed) {
      call.end();
      return;
    }
    this.watchers.set(call, tell);
    call.stream.onCancel = () => {
      this.watchers.delete(call);
      call.end();
    };
  }

  private tellWatchers(): void {
    for (const tell of this.watchers.values()) tell();
  }

  private healthOf(service: string): number {
    if (service === 'ratelimit') return this.isHealthy() ? SERVING : NOT_SERVING;
    return service === '' ? SERVING : SERVICE_UNKNOWN;
  }

  private served(method: string, { stream }: GrpcCall): void {
    this.service.listener.served(method, (performance.now() - stream.arrivedAt) / 1000);
  }
}
