import { SetupError } from '../core/setup-error.ts';
import type { Store } from '../core/store.ts';
import { declareLimits } from '../core/store-roles.ts';
import type { Tracer } from '../core/tracing.ts';
import { grpcAcceptor } from '../fronts/envoy/grpc-acceptor.ts';
import { GrpcMethods } from '../fronts/envoy/grpc-methods.ts';
import {
  debugEndpoints,
  type Endpoints,
  mainEndpoints,
  serving,
} from '../fronts/envoy/http-endpoints.ts';
import { FolderSource } from '../fronts/envoy/rules/folder-source.ts';
import { Limits } from '../fronts/envoy/rules/limits.ts';
import type { RuleListener } from '../fronts/envoy/rules/rule.ts';
import { XdsSource } from '../fronts/envoy/rules/xds-source.ts';
import { RateLimitService } from '../fronts/envoy/service.ts';
import type { EnvoySettings } from '../fronts/envoy/settings.ts';
import { EnvoyMetrics } from '../observe/envoy-metrics.ts';
import { FrontLog } from '../observe/front-log.ts';
import type { Logger } from '../observe/log.ts';
import { textOf } from '../observe/metrics/families.ts';
import { StoreLog } from '../observe/store-log.ts';
import { type Budgets, createBudgets } from '../transport/budgets.ts';
import { GrpcServer } from '../transport/grpc/server.ts';
import type { Endpoint } from '../transport/listen.ts';
import { HttpServer } from '../transport/server.ts';
import { warmUp } from './envoy-warm-up.ts';
import { Resources } from './resources.ts';
import { openStore } from './store.ts';
import { openTracing } from './tracing.ts';

const DRAIN_MS = 10_000;

interface RuleContext {
  readonly limits: Limits;
  readonly store: Store;
  readonly metrics: EnvoyMetrics;
  readonly log: Logger;
}

/** Envoy's rate limit service, with its rules, its store and its ports. It follows its rules itself. */
export class EnvoyServer {
  private isStopping = false;
  private tracer: Tracer | undefined = undefined;
  private readonly resources = new Resources();
  private readonly httpServers: HttpServer[] = [];
  private readonly limits: Limits;
  private readonly metrics: EnvoyMetrics;
  private readonly observer: FrontLog;
  /** All the ports share these. */
  private readonly budgets: Budgets;
  private readonly onFault = (error: Error): void => this.metrics.connectionFailed(error);

  constructor(
    private readonly settings: EnvoySettings,
    private readonly log: Logger,
  ) {
    this.limits = new Limits(settings.calendarMonths);
    this.metrics = new EnvoyMetrics(settings.nearLimitRatio, log);
    this.observer = new FrontLog(log);
    // Every call is read in a slice, and a shorter one would split a turn's batch for Redis.
    this.budgets = createBudgets(this.observer, { maxBuffered: 128 * 2 ** 20, sliceMs: 4 });
  }

  /**
   * Gives true once it listens. A control plane may never send the first rules, so it gives false
   * if `givenUp` resolves before they come. Call `stop` afterwards, even if this throws.
   */
  async start(givenUp: Promise<unknown>): Promise<boolean> {
    const { settings, log, limits, metrics, resources } = this;
    warnOfSettings(settings, log);
    this.tracer = resources.add(await openTracing(settings.tracing, log));
    const warming = warmUp(settings, this.onFault);
    const store = resources.add(
      await openStore({ store: settings.store }, log, (degraded) => {
        metrics.inOutage = degraded;
      }),
    );
    resources.add(new StoreLog(store, log));
    metrics.common.watch(store);
    const service = new RateLimitService(store, limits, settings.service, metrics);
    const grpc = this.createGrpcServer(service);
    const source = resources.add(
      settings.xds ? new XdsSource(settings.xds, limits) : new FolderSource(settings.rules, limits),
    );
    const firstRules = source.follow(
      ruleListener(service, { limits, store, metrics, log }),
      settings.startWithoutRules,
    );
    if (await Promise.race([givenUp.then(() => true), firstRules])) return false;
    await warming;
    const address = await grpc.listen(settings.grpc);
    log.info({ grpc: address, ...(await this.listenForHttp(service)) }, 'listening');
    return true;
  }

  /** Lets running calls finish, and then closes everything. */
  stop(): Promise<void> {
    this.isStopping = true;
    return this.resources.close();
  }

  private isHealthy({ rules }: RateLimitService): boolean {
    const { needsRedis, needsRules } = this.settings;
    if (this.isStopping || (needsRedis && this.metrics.inOutage)) return false;
    return !needsRules || Boolean(rules?.size);
  }

  private createGrpcServer(service: RateLimitService): GrpcServer {
    const { settings, log, metrics, onFault } = this;
    const acceptor = grpcAcceptor(settings.grpcTls, ({ message }) => log.warn(message), onFault);
    const methods = new GrpcMethods(service, () => this.isHealthy(service), this.tracer);
    const grpc = new GrpcServer(
      acceptor,
      methods.byPath,
      settings.connectionAge,
      onFault,
      (cause) => metrics.callRefused(cause),
      this.budgets,
    );
    // The HTTP ports close after gRPC has drained, so that health checks are answered meanwhile.
    this.resources.add({
      close: async () => {
        methods.close();
        await grpc.drain(DRAIN_MS);
        await Promise.all(this.httpServers.map((server) => server.drain(DRAIN_MS)));
      },
    });
    return grpc;
  }

  private async listenForHttp(service: RateLimitService): Promise<object> {
    const { http, debug, prometheus } = this.settings;
    const { registry } = this.metrics;
    const serve = (place: Endpoint, endpoints: Endpoints): Promise<string> => {
      const server = new HttpServer(undefined, serving(endpoints), this.observer, this.budgets);
      this.httpServers.push(server);
      return server.listen(place);
    };
    return {
      url: await serve(
        http,
        mainEndpoints(service, this.budgets.time, () => this.isHealthy(service), this.tracer),
      ),
      debug: await serve(debug, debugEndpoints(service)),
      metrics:
        prometheus &&
        (await serve(prometheus.listen, {
          [prometheus.path]: async () => [200, await textOf(registry), registry.contentType],
        })),
    };
  }
}

function warnOfSettings(settings: EnvoySettings, log: Logger): void {
  if (settings.unheeded.length > 0) {
    log.warn(
      { variables: settings.unheeded },
      'these are not heeded: there is no statsd output, and no header for each unit',
    );
  }
  if (settings.store === undefined) {
    log.warn(
      'REDIS_URL is not set, so this process counts alone in memory: each replica admits the whole of every limit, and a restart forgets what was used',
    );
  }
}

function ruleListener(
  service: RateLimitService,
  { limits, store, metrics, log }: RuleContext,
): RuleListener {
  let withdraw: (() => void) | undefined;
  let isFirst = true;
  const count = (succeeded: boolean): void => {
    metrics.loaded(succeeded);
    if (!isFirst || !succeeded) metrics.common.reloaded(succeeded);
    isFirst = false;
  };
  return {
    loaded(rules) {
      const all = limits.allOf(rules);
      const withdrawEarlier = withdraw;
      withdraw = declareLimits(store, all);
      withdrawEarlier?.();
      service.rules = rules;
      metrics.common.useLimits(all.map((limit) => ({ limit, global: false })));
      count(true);
      log.info({ domains: rules.size }, 'loaded the rules');
    },
    rejected(err) {
      count(false);
      const detail = err instanceof SetupError ? { problems: err.problems } : { err };
      log.error(detail, 'the rules have errors, so the running ones stay');
    },
    connection(fault) {
      if (fault)
        log.error(
          { cause: fault.message },
          'the control plane is away or silent, so any running rules stay',
        );
      else log.warn('the control plane is back');
    },
  };
}
