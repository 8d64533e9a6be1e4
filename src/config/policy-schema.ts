import { z } from 'zod';
import { readHeaderStyles, STYLE_CHOICES } from '../http/header-styles.ts';
import { parseHeaderName } from '../http/headers.ts';
import { MAX_PATH_LENGTH } from '../http/request.ts';
import { Prices } from '../metering/llm/prices.ts';
import { KEY_PLACE_FORMS, parseKeyPlace } from '../policy/key-places.ts';
import { MAX_HOPS, readTrust } from '../policy/options.ts';
import { parsePathPattern } from '../policy/paths.ts';
import { createPolicy } from '../policy/policy.ts';
import { DECISION_LOGS } from '../policy/settings.ts';
import { DEFAULT_MAX_BUFFERED } from '../transport/budgets.ts';
import { adminSchema } from './admin-schema.ts';
import { checkBilling, webhooksSchema } from './billing-schema.ts';
import { type Config, PROXY_NAMES } from './config.ts';
import { consumersSchema, directoryOf } from './consumer-schema.ts';
import { corsSchema } from './cors-schema.ts';
import { databaseSchema, NO_DATABASE } from './database-schema.ts';
import { decisionApiSchema } from './decision-api-schema.ts';
import {
  choice,
  duration,
  evenIfFaulty,
  flag,
  joinIfMap,
  named,
  oneOrList,
  readWhole,
  section,
  size,
  text,
  wholeNumber,
} from './fields.ts';
import { jwtSchema } from './jwt-schema.ts';
import { limitSchema } from './limit-schema.ts';
import { ranges, strictMatches } from './match-schema.ts';
import { divideRules } from './middleware-policy.ts';
import { certificateSchema, endpointSchema, extProcSchema } from './network-schema.ts';
import { checkPrices, pricesSchema } from './prices-schema.ts';
import type { ReportProblem } from './problems.ts';
import { trustOf } from './proxy-trust.ts';
import { refusalSchema, refusalsOf } from './refusal-schema.ts';
import { rulesFrom } from './rules.ts';
import { checkServerSettings, DEFAULT_LISTEN, type Runner } from './server-settings.ts';
import { storeSchema } from './store-schema.ts';
import { routeSchema, upstreamSchema } from './upstream-schema.ts';

const UNKNOWN_CHOICES = ['limit', 'refuse'] as const;

const style = text(String, { enum: STYLE_CHOICES });
const headers = readWhole(readHeaderStyles, style, z.array(style));

const limits = named('limit', 'limits: { client: { rate: 100/min } }', limitSchema);

const reporterFor =
  (context: z.core.$RefinementCtx): ReportProblem =>
  (path, message) =>
    context.addIssue({ code: 'custom', path: [...path], message });

/** The whole policy. Files that it names are read from `folder`. */
export function policySchema(folder: string, runner: Runner = 'server'): z.ZodType<Config> {
  const upstream = upstreamSchema(folder);
  return section({
    $schema: z.string().optional().describe('For editors.'),
    listen: endpointSchema.optional().describe('host:port, or a port for every interface.'),
    tls: oneOrList(certificateSchema(folder))
      .optional()
      .describe("Serve HTTPS. Of several certificates, the caller's server name chooses."),
    proxyProtocol: flag
      .optional()
      .describe('Require a PROXY header of trustedProxies, which names the client.'),
    upstream: upstream.optional().describe('Where requests go that match no route.'),
    routes: oneOrList(routeSchema(upstream))
      .optional()
      .describe('The first that matches is taken.'),
    forwardAuth: choice(PROXY_NAMES)
      .optional()
      .describe('Decide for this proxy, in place of upstream.'),
    extProc: extProcSchema(folder)
      .optional()
      .describe("Serve Envoy's ext_proc filter at this address."),
    decisionApi: decisionApiSchema(folder)
      .optional()
      .describe('Serve decisions as JSON over HTTP at this address.'),
    store: storeSchema(folder)
      .optional()
      .describe('The Redis that a fleet shares. Default: memory.'),
    database: databaseSchema
      .optional()
      .describe(
        "The PostgreSQL that keeps a fleet's customers and usage, or none. Default: the state folder, without store.",
      ),
    state: text(String)
      .optional()
      .describe(
        'The folder that keeps usage through a restart, or none. Default: beside this file.',
      ),
    workers: wholeNumber(1, 256).optional().describe('Processes to run. Needs store. Default: 1.'),
    trustedProxies: readWhole(readTrust, wholeNumber(0, MAX_HOPS), ranges)
      .optional()
      .describe('Whose X-Forwarded-For counts: addresses and ranges, or a number of hops.'),
    addressHeader: text(parseHeaderName)
      .optional()
      .describe('The header in which those name the client, such as CF-Connecting-IP.'),
    ipv6Prefix: wholeNumber(1, 128).optional().describe('The network of one client. Default: 64.'),
    limits: limits.describe('By name. Every limit that matches a request applies.'),
    prices: pricesSchema(folder)
      .optional()
      .describe("What models cost for a million tokens, or a file in LiteLLM's format."),
    consumers: consumersSchema.nullish().describe('Callers with API keys, by name.'),
    apiKeyIn: oneOrList(
      z.preprocess(joinIfMap, text(parseKeyPlace, { examples: KEY_PLACE_FORMS })),
      { commas: true },
    )
      .optional()
      .describe('Where API keys are sent. Default: [header:X-API-Key, bearer].'),
    jwt: jwtSchema(folder).optional().describe('How to verify Bearer tokens.'),
    unknownCallers: choice(UNKNOWN_CHOICES)
      .optional()
      .describe('Limit them by address, or refuse them with a 401. Default: limit.'),
    admin: adminSchema
      .optional()
      .describe('The port for metrics, the admin API and the dashboard.'),
    webhooks: webhooksSchema.optional().describe('Where events are sent, as Standard Webhooks.'),
    exempt: strictMatches('caller', 'exempt every request')
      .optional()
      .describe('Requests that no limit applies to.'),
    public: strictMatches('request', 'make every request public')
      .optional()
      .describe('Requests that need no key or token, and keep their limits.'),
    headers: headers.optional().describe('The quota headers to send. Default: x-ratelimit.'),
    refusal: refusalSchema.optional().describe('The answer to a request that a limit refuses.'),
    decisionLog: choice(DECISION_LOGS)
      .optional()
      .describe('Which requests get a line in the log. Default: none.'),
    maxBody: size.optional().describe('The largest body that a limit may read. Default: 32MiB.'),
    quotaPath: text((path) => ({ method: ['GET'], path: [parsePathPattern(path, true)] }))
      .optional()
      .describe('Where callers can ask for their own balances.'),
    cors: corsSchema.optional().describe('The origins whose pages may call the API.'),
    maxKeys: wholeNumber(1).optional().describe('Keys in memory for each limit. Default: 1000000.'),
    maxWaiting: wholeNumber(0).optional().describe('Requests in queues at once. Default: 10000.'),
    maxConnections: wholeNumber(1)
      .optional()
      .describe("Callers' connections at once. Default: 16000, or 4000 with tls."),
    maxBuffered: size
      .optional()
      .describe('The bytes that all requests together may hold. Default: 96MiB.'),
    drainDelay: duration(0).optional().describe('The time to serve on after SIGTERM. Default: 0s.'),
    drainTimeout: duration(0).optional().describe('The time to finish on SIGTERM. Default: 25s.'),
  })
    .superRefine((written, context) => {
      const faulty = new Set(context.issues.map(({ path }) => path?.[0]));
      // zod skips the transform below once there is an issue, so only then are its first checks made here.
      if (faulty.size > 0) checkServerSettings(written, runner, reporterFor(context), faulty);
    }, evenIfFaulty)
    .transform((written, context): Config => {
      const { upstream, routes = [], ipv6Prefix, jwt: tokens, forwardAuth } = written;
      const report = reporterFor(context);
      checkServerSettings(written, runner, report);
      const consumers = written.consumers ?? {};
      const refusesUnknown = written.unknownCallers === 'refuse';
      const directory = directoryOf(consumers, report);
      // A middleware may be told of callers by `identify`, and of proxies by its framework.
      const isServer = runner === 'server';
      if (
        isServer &&
        refusesUnknown &&
        (written.consumers ?? tokens ?? written.admin ?? written.store ?? written.database) ===
          undefined
      ) {
        report(
          ['unknownCallers'],
          'would refuse every caller: add consumers, jwt, or admin to add customers through',
        );
      }
      const { balancers, trustedProxies } = trustOf(written, report);
      if (isServer && written.addressHeader && !trustedProxies) {
        report(
          ['addressHeader'],
          "is believed only from trustedProxies: add your CDN's addresses there",
        );
      }
      const around = { consumers, directory, ipv6Prefix, report };
      const all = [
        ...routes.flat(),
        ...(upstream ? [{ upstream, match: {}, stripPrefix: undefined }] : []),
      ];
      if (!written.unknownCallers && all.some((route) => route.upstream.addsCredential)) {
        report(
          ['unknownCallers'],
          "is required when an upstream's headers hold a credential: write refuse, or limit to let anyone use it",
        );
      }
      const everyRule = rulesFrom(written.limits, {
        ...around,
        hasTokens: !!tokens,
        seesResponses: !forwardAuth,
        prices: new Prices(written.prices?.tables ?? []),
      });
      const { rules, elsewhere } = divideRules(everyRule, written.limits, runner, report);
      const policy = createPolicy({
        ...written,
        trustedProxies,
        rules,
        routes: all.length === 0 || !isServer ? undefined : all,
        tokens,
        refusals: refusalsOf(written, report),
        addressHeader:
          written.addressHeader === 'x-forwarded-for' ? undefined : written.addressHeader,
        refusesUnknown,
        maxPathLength: MAX_PATH_LENGTH,
      });
      const { listen = DEFAULT_LISTEN, tls, store, state, workers = 1, admin } = written;
      const { maxKeys = 1_000_000, drainTimeout: drainTimeoutMs = 25_000 } = written;
      const server = {
        listen,
        tls,
        balancers,
        forwardAuth,
        extProc: written.extProc,
        decisionApi: written.decisionApi,
        store,
        database: written.database,
        state,
        workers,
        admin,
        webhooks: written.webhooks ?? [],
        maxKeys,
        maxConnections: written.maxConnections,
        // A body may be held both as it was sent and decoded.
        maxBuffered: Math.max(
          written.maxBuffered ?? DEFAULT_MAX_BUFFERED,
          3 * (written.maxBody ?? 0),
        ),
        drainDelayMs: written.drainDelay ?? 0,
        drainTimeoutMs,
      };
      const namesProxies = written.trustedProxies !== undefined;
      const config = { ...policy, ...server, directory, elsewhere, namesProxies, hash: '' };
      checkPrices(written, config.rules, report);
      checkBilling(config, isServer ? whyNoDatabase(config) : undefined, report);
      return config;
    });
}

function whyNoDatabase({ store, database }: Config): string | undefined {
  if (database === NO_DATABASE || (store && !database))
    return 'needs a database to keep its records in: add database: postgres://…';
  return undefined;
}
