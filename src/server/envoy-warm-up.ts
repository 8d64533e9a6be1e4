import { createServer } from 'node:net';
import { Duplex, PassThrough, Transform } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { GrpcMethods } from '../fronts/envoy/grpc-methods.ts';
import { PROTOCOL, SHOULD_RATE_LIMIT } from '../fronts/envoy/protocol.ts';
import { Limits } from '../fronts/envoy/rules/limits.ts';
import { readRuleFile } from '../fronts/envoy/rules/rule-file.ts';
import { RateLimitService } from '../fronts/envoy/service.ts';
import type { EnvoySettings } from '../fronts/envoy/settings.ts';
import { EnvoyMetrics } from '../observe/envoy-metrics.ts';
import { createLogger } from '../observe/log.ts';
import { MemoryStore } from '../stores/memory/memory-store.ts';
import { createBudgets } from '../transport/budgets.ts';
import { Http2Connection } from '../transport/grpc/http2/connection.ts';
import { FrameWriter } from '../transport/grpc/http2/frame-writer.ts';
import { Flag, Frame, PREFACE, words } from '../transport/grpc/http2/frames.ts';
import { encodeHeaders } from '../transport/grpc/http2/hpack.ts';
import { framed } from '../transport/grpc/messages.ts';
import { GrpcServer } from '../transport/grpc/server.ts';

const CALLS = 5000;
const RULES =
  '{ domain: d, descriptors: [{ key: k, rate_limit: { unit: hour, requests_per_unit: 100 } }] }';

/**
 * Plays calls through a copy of the service that shares no state with it, so that V8 has compiled
 * the code before Envoy calls. Cold code misses Envoy's timeout, and Envoy lets those requests through.
 */
export async function warmUp(
  settings: EnvoySettings,
  failed: (error: Error) => void,
): Promise<void> {
  const [store, limits] = [new MemoryStore(), new Limits(false)];
  const metrics = new EnvoyMetrics(settings.nearLimitRatio, createLogger('silent'));
  const service = new RateLimitService(store, limits, settings.service, metrics);
  const domains = new Map();
  await readRuleFile('', RULES, { domains, limits, mergeDomains: false, quotaMode: false });
  service.rules = domains;
  const methods = new GrpcMethods(service, () => true);
  const server = new GrpcServer(
    createServer(),
    methods.byPath,
    settings.connectionAge,
    failed,
    (cause) => failed(new Error(cause)),
    createBudgets({}),
  );
  // The writer reuses its buffer at once, so each chunk is copied, as a socket would copy it.
  const calls = new Transform({ transform: (chunk, _, done) => done(null, Buffer.from(chunk)) });
  new Http2Connection(
    Duplex.from({ readable: calls, writable: new PassThrough().resume() }),
    'the warm-up',
    server,
  );
  await sendCalls(calls);
  calls.end();
  methods.close();
  await store.close();
}

async function sendCalls(calls: Transform): Promise<void> {
  const writer = new FrameWriter(calls);
  const request = PROTOCOL.lookupType('Request');
  const head = encodeHeaders({
    ...{ ':method': 'POST', ':scheme': 'http', ':path': SHOULD_RATE_LIMIT },
    ...{ 'content-type': 'application/grpc', 'grpc-timeout': '20m' },
  });
  calls.write(PREFACE);
  writer.write(Frame.settings, 0, 0, words());
  writer.write(Frame.windowUpdate, 0, 0, words(2 ** 30));
  for (let id = 1; id < 2 * CALLS; id += 2) {
    // One counter soon goes over, and the other has room.
    const descriptors = [id % 7, 7 + (id % 99)].map((n) => ({
      entries: [{ key: 'k', value: `${n}` }],
    }));
    const message = framed(request.encode({ domain: 'd', descriptors }).finish());
    writer.write(Frame.headers, Flag.endHeaders, id, head);
    writer.write(Frame.data, Flag.endStream, id, message);
    await nextTurn();
  }
}
