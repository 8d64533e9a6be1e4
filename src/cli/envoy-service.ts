import { setFlagsFromString } from 'node:v8';
import type { Endpoint } from '../config/config.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Store } from '../core/store.ts';
import { GrpcServer } from '../fronts/envoy/grpc-server.ts';
import {
  debugEndpoints,
  type Endpoints,
  mainEndpoints,
  serving,
} from '../fronts/envoy/http-endpoints.ts';
import { FolderSource } from '../fronts/envoy/rules/folder-source.ts';
import { Limits } from '../fronts/envoy/rules/limits.ts';
import type { RuleSource } from '../fronts/envoy/rules/rule.ts';
import { RateLimitService } from '../fronts/envoy/service.ts';
import { type EnvoySettings, readSettings } from '../fronts/envoy/settings.ts';
import { EnvoyMetrics } from '../observe/envoy-metrics.ts';
import { FrontLog } from '../observe/front-log.ts';
import { createLogger, type Logger } from '../observe/log.ts';
import { HttpServer } from '../transport/http-server.ts';
import { nextStopSignal } from './signals.ts';
import { openStore } from './store.ts';

const DRAIN_MS = 10_000;

interface RuleContext {
  readonly settings: EnvoySettings;
  readonly limits: Limits;
  readonly store: Store;
  readonly metrics: EnvoyMetrics;
  readonly log: Logger;
}

export async function checkEnvoy(): Promise<void> {
  const { rules, calendarMonths } = readSettings(process.env);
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
      'these are not heeded: there is no statsd or tracing output',
    );
  }
  if (settings.store === undefined) {
    log.warn(
      'REDIS_URL is not set, so this process counts alone in memory: each replica admits the whole of every limit, and a restart forgets what was used',
    );
  }
  const limits = new Limits(settings.calendarMonths);
  const metrics = new EnvoyMetrics(settings.nearLimitRatio, log);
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

  const grpc = new GrpcServer(service, isHealthy);
  const servers: HttpServer[] = [];
  const listener = new FrontLog(log);
  const serve = (place: Endpoint, endpoints: Endpoints): Promise<string> => {
    const server = new HttpServer(undefined, serving(endpoints), listener);
    servers.push(server);
    return server.listen(place);
  };
  try {
    await followRules(new FolderSource(settings.rules, limits), service, {
      settings,
      limits,
      store,
      metrics,
      log,
    });
    const { registry } = metrics;
    const { prometheus } = settings;
    const addresses = {
      grpc: await grpc.listen(settings.grpc, settings.grpcTls),
      url: await serve(settings.http, mainEndpoints(service, isHealthy)),
      debug: await serve(settings.debug, debugEndpoints(service)),
      metrics:
        prometheus &&
        (await serve(prometheus.listen, {
          [prometheus.path]: async () => [200, await registry.metrics(), registry.contentType],
        })),
    };
    const stopSignal = nextStopSignal(['SIGTERM', 'SIGINT', 'SIGHUP']);
    log.info(addresses, 'listening');
    log.info({ signal: await stopSignal }, 'draining');
  } finally {
    stopping = true;
    await grpc.close(DRAIN_MS);
    await Promise.all(servers.map((server) => server.drain(DRAIN_MS)));
    await store.close();
  }
}

/** Loads the rules, and again whenever they change. Only the first load can stop the start. */
async function followRules(
  source: RuleSource,
  service: RateLimitService,
  { settings, limits, store, metrics, log }: RuleContext,
): Promise<void> {
  let withdraw: (() => void) | undefined;
  const load = async (): Promise<void> => {
    service.rules = await source.load();
    metrics.loaded(true);
    const all = limits.allOf(service.rules);
    const withdrawEarlier = withdraw;
    withdraw = store.declare?.(all);
    withdrawEarlier?.();
    metrics.common.useLimits(all.map((limit) => ({ limit, global: false })));
    log.info({ domains: service.rules.size }, 'loaded the rules');
  };
  const report = (err: unknown): void => {
    metrics.loaded(false);
    metrics.common.reloaded(false);
    const detail = err instanceof SetupError ? { problems: err.problems } : { err };
    log.error(detail, 'the rules have errors, so the running ones stay');
  };
  let latest = settings.startWithoutRules ? load().catch(report) : load();
  await latest;
  source.watch(() => {
    latest = latest.then(load).then(() => metrics.common.reloaded(true), report);
  });
}
