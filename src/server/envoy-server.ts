import { setFlagsFromString } from 'node:v8';
import { nextStopSignal } from '../cli/signals.ts';
import type { Endpoint } from '../config/config.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Store } from '../core/store.ts';
import { declareLimits } from '../core/store-roles.ts';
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
import { readSettings } from '../fronts/envoy/settings.ts';
import { EnvoyMetrics } from '../observe/envoy-metrics.ts';
import { FrontLog } from '../observe/front-log.ts';
import { createLogger, type Logger } from '../observe/log.ts';
import { GrpcServer } from '../transport/grpc/server.ts';
import { HttpServer } from '../transport/http1/server.ts';
import { rehearse } from './envoy-warm-up.ts';
import { openStore } from './store.ts';

const DRAIN_MS = 10_000;

interface RuleContext {
  readonly limits: Limits;
  readonly store: Store;
  readonly metrics: EnvoyMetrics;
  readonly log: Logger;
}

export async function checkEnvoy(): Promise<void> {
  const { rules, xds, calendarMonths } = readSettings(process.env);
  if (xds) {
    console.log(`the environment is valid, and the rules come from ${xds.target.authority}`);
    return;
  }
  const domains = await new FolderSource(rules, new Limits(calendarMonths)).load();
  if (domains.size === 0) throw new SetupError([`${rules.folder} has no rule files`]);
  console.log(`${rules.folder} is valid, with the domains: ${[...domains.keys()].join(', ')}`);
}

export async function runEnvoy(): Promise<void> {
  // After one backlog, V8 would put every call's objects straight into the old generation,
  // which makes each later scavenge about five times as long.
  setFlagsFromString('--no-allocation-site-pretenuring');
  const settings = readSettings(process.env);
  const log = createLogger(settings.logLevel);
  if (settings.unheeded.length > 0) {
    log.warn(
      { variables: settings.unheeded },
      'these are not heeded: there is no statsd or tracing output, and no header for each unit',
    );
  }
  if (settings.store === undefined) {
    log.warn(
      'REDIS_URL is not set, so this process counts alone in memory: each replica admits the whole of every limit, and a restart forgets what was used',
    );
  }
  const limits = new Limits(settings.calendarMonths);
  const metrics = new EnvoyMetrics(settings.nearLimitRatio, log);
  const onFault = (error: Error): void => metrics.connectionFailed(error);
  const rehearsal = rehearse(settings, onFault);
  let stopping = false;
  const store = await openStore({ store: settings.store }, log, (degraded) => {
    metrics.inOutage = degraded;
  });
  metrics.common.watch(store);
  const service = new RateLimitService(store, limits, settings.service, metrics);
  const isHealthy = (): boolean =>
    !stopping &&
    !(settings.needsRedis && metrics.inOutage) &&
    !(settings.needsRules && !service.rules?.size);

  const methods = new GrpcMethods(service, isHealthy);
  const source = settings.xds
    ? new XdsSource(settings.xds, limits)
    : new FolderSource(settings.rules, limits);
  let grpc: GrpcServer | undefined;
  const servers: HttpServer[] = [];
  const listener = new FrontLog(log);
  const serve = (place: Endpoint, endpoints: Endpoints): Promise<string> => {
    const server = new HttpServer(undefined, serving(endpoints), listener);
    servers.push(server);
    return server.listen(place);
  };
  const stopSignal = nextStopSignal(['SIGTERM', 'SIGINT', 'SIGHUP']);
  try {
    const acceptor = grpcAcceptor(settings.grpcTls, ({ message }) => log.warn(message), onFault);
    grpc = new GrpcServer(acceptor, methods.byPath, settings.connectionAge, onFault, (cause) =>
      metrics.callRefused(cause),
    );
    const firstRules = source.follow(
      ruleListener(service, { limits, store, metrics, log }),
      settings.startWithoutRules,
    );
    if (await Promise.race([stopSignal, firstRules])) return;
    await rehearsal;
    const { registry } = metrics;
    const { prometheus } = settings;
    const addresses = {
      grpc: await grpc.listen(settings.grpc),
      url: await serve(settings.http, mainEndpoints(service, isHealthy)),
      debug: await serve(settings.debug, debugEndpoints(service)),
      metrics:
        prometheus &&
        (await serve(prometheus.listen, {
          [prometheus.path]: async () => [200, await registry.metrics(), registry.contentType],
        })),
    };
    log.info(addresses, 'listening');
    log.info({ signal: await stopSignal }, 'draining');
  } finally {
    stopping = true;
    source.close();
    methods.close();
    await grpc?.drain(DRAIN_MS);
    await Promise.all(servers.map((server) => server.drain(DRAIN_MS)));
    await store.close();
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
