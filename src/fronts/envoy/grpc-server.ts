import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer, type Server as NetServer, type Socket } from 'node:net';
import {
  createServer as createTlsServer,
  type SecureContextOptions,
  type TLSSocket,
} from 'node:tls';
import {
  type Deadline,
  Server,
  ServerCredentials,
  type ServerUnaryCall,
  type ServerWritableStream,
  type sendUnaryData,
  status,
} from '@grpc/grpc-js';
import type { Endpoint } from '../../config/config.ts';
import { stampOf, watchStamp } from '../../config/watch.ts';
import { SetupError } from '../../core/setup-error.ts';
import { listen } from '../../transport/listen.ts';
import type { RateLimitRequest, RateLimitResponse } from './messages.ts';
import {
  HEALTH_SERVICE,
  type HealthRequest,
  type HealthResponse,
  NOT_SERVING,
  RATE_LIMIT_SERVICE,
  SERVICE_UNKNOWN,
  SERVING,
} from './protocol.ts';
import type { RateLimitService } from './service.ts';

// What the answer needs to get back, and a timer to be late by.
const REPLY_MARGIN_MS = 7;
const WATCH_MS = 250;

/** Names of files. */
export interface GrpcTls {
  readonly cert: string;
  readonly key: string;
  /** With this, clients need a certificate. */
  readonly ca: string | undefined;
  /** The DNS name that a client's certificate must have. */
  readonly san: string | undefined;
}

/** The rate limit and health services. It accepts connections itself, to renew and check certificates. */
export class GrpcServer {
  private readonly grpc = new Server({ 'grpc.enable_channelz': 0 });
  private readonly watchers = new Set<() => void>();
  private readonly sockets = new Set<Socket>();
  private acceptor: NetServer | undefined = undefined;

  constructor(
    private readonly service: RateLimitService,
    private readonly isHealthy: () => boolean,
  ) {
    this.grpc.addService(RATE_LIMIT_SERVICE, { ShouldRateLimit: this.shouldRateLimit.bind(this) });
    this.grpc.addService(HEALTH_SERVICE, {
      Check: this.check.bind(this),
      Watch: this.watch.bind(this),
    });
  }

  async listen(place: Endpoint | string, tls: GrpcTls | undefined): Promise<string> {
    const injector = this.grpc.createConnectionInjector(ServerCredentials.createInsecure());
    const accept = (socket: Socket): void => injector.injectConnection(socket);
    this.acceptor = tls ? this.tlsAcceptor(tls, accept) : createServer(accept);
    this.acceptor.on('connection', (socket: Socket) => {
      this.sockets.add(socket.once('close', () => this.sockets.delete(socket)));
    });
    return listen(this.acceptor, place);
  }

  async close(drainMs: number): Promise<void> {
    this.acceptor?.close();
    for (const finish of this.watchers) finish();
    await new Promise((resolve) => {
      this.grpc.tryShutdown(resolve);
      setTimeout(resolve, drainMs).unref();
    });
    this.grpc.forceShutdown();
    // A peer that has frozen never closes its end.
    for (const socket of this.sockets) socket.unref();
  }

  private tlsAcceptor(
    { cert, key, ca, san }: GrpcTls,
    accept: (socket: Socket) => void,
  ): NetServer {
    const read = (): SecureContextOptions => ({
      cert: readFileSync(cert),
      key: readFileSync(key),
      ca: ca && readFileSync(ca),
    });
    const isNamed = (socket: TLSSocket): boolean =>
      !ca ||
      !san ||
      new X509Certificate(socket.getPeerCertificate().raw).checkHost(san, { subject: 'never' }) !==
        undefined;
    const server = createTlsServer(
      { ALPNProtocols: ['h2'], requestCert: ca !== undefined },
      (socket) => {
        if (isNamed(socket)) accept(socket);
        else socket.destroy();
      },
    );
    try {
      server.setSecureContext(read());
    } catch (error) {
      throw new SetupError([
        `cannot use GRPC_SERVER_TLS_CERT and its key: ${(error as Error).message}`,
      ]);
    }
    const stamp = async (): Promise<string> =>
      (await Promise.all([cert, key, ca ?? cert].map(stampOf))).join();
    const renew = (): void => {
      try {
        server.setSecureContext(read());
      } catch (error) {
        this.service.listener.failed(
          new Error(`the old certificate stays: ${(error as Error).message}`),
        );
      }
    };
    return server.on('close', watchStamp(stamp, '', renew));
  }

  private shouldRateLimit(
    call: ServerUnaryCall<RateLimitRequest, RateLimitResponse>,
    answer: sendUnaryData<RateLimitResponse>,
  ): void {
    const began = performance.now();
    const served = (): void =>
      this.service.listener.served('ShouldRateLimit', (performance.now() - began) / 1000);
    this.service
      .shouldRateLimit(call.request, storeDeadline(call.getDeadline(), began))
      .then(
        (response) => answer(null, response),
        ({ message }: Error) => answer({ code: status.UNKNOWN, details: message }),
      )
      .then(served);
  }

  private check(
    call: ServerUnaryCall<HealthRequest, HealthResponse>,
    answer: sendUnaryData<HealthResponse>,
  ): void {
    const began = performance.now();
    const health = this.healthOf(call.request);
    if (health === SERVICE_UNKNOWN) answer({ code: status.NOT_FOUND, details: 'unknown service' });
    else answer(null, { status: health });
    this.service.listener.served('Check', (performance.now() - began) / 1000);
  }

  private watch(call: ServerWritableStream<HealthRequest, HealthResponse>): void {
    let told: number | undefined;
    const tell = (): void => {
      const health = this.healthOf(call.request);
      if (health !== told) call.write({ status: health });
      told = health;
    };
    const timer = setInterval(tell, WATCH_MS);
    const forget = (): void => {
      clearInterval(timer);
      this.watchers.delete(finish);
    };
    const finish = (): void => {
      tell();
      forget();
      call.end();
    };
    this.watchers.add(finish);
    call.on('cancelled', forget).on('error', forget);
    tell();
  }

  private healthOf({ service }: HealthRequest): number {
    if (service === 'ratelimit') return this.isHealthy() ? SERVING : NOT_SERVING;
    return service === '' ? SERVING : SERVICE_UNKNOWN;
  }
}

/** Envoy lets a request through when its call times out, so the wait for Redis must end before that. */
function storeDeadline(deadline: Deadline, now: number): number {
  const leftMs = Number(deadline) - Date.now();
  return now + Math.max(leftMs - REPLY_MARGIN_MS, leftMs / 2);
}
