// This front is Envoy's external processor. Envoy proxies each request, and shows this the parts that the policy needs.
// `processed-request.ts` adapts a request to its exchange, and `processed-answer.ts` the response.

import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { Exchange } from '../../gate/exchange.ts';
import { OpenStreams } from '../../gate/open-streams.ts';
import { MAX_HEADER_KIB } from '../../http/request.ts';
import { DecoderPool } from '../../metering/body/decoder-pool.ts';
import type { Policy } from '../../policy/policy.ts';
import type { SentRequest } from '../../policy/request.ts';
import type { Budgets } from '../../transport/budgets.ts';
import type { StreamingMethod } from '../../transport/grpc/server.ts';
import { ProcessedRequest, type ProcessorParts } from './processed-request.ts';

/** Envoy's clusters beyond this many share one pool of seats. */
const MOST_CLUSTERS = 1000;
const LEAST_MESSAGE_BYTES = 16 * MAX_HEADER_KIB * 1024;

export class ExtProc implements ProcessorParts {
  readonly decoders = new DecoderPool();
  readonly streams = new OpenStreams(() => this.policy.directory);
  private readonly admitter: Admitter;
  private readonly clusters = new Set(['']);
  private policy = undefined as unknown as Policy;

  constructor(
    policy: Policy,
    store: Store,
    readonly observer: Observer,
    readonly budgets: Budgets,
  ) {
    this.admitter = new Admitter(store, observer, Bans.of(store));
    this.usePolicy(policy);
  }

  get maxMessageBytes(): number {
    return this.policy.maxBody + LEAST_MESSAGE_BYTES;
  }

  /** Routes are Envoy's business, and any in the policy are for a gateway beside this. */
  usePolicy(policy: Policy): void {
    this.policy = { ...policy, routes: undefined };
    this.admitter.pools.use(
      policy.queues.map(({ limit }) => limit),
      [...this.clusters],
    );
  }

  close(): void {
    this.streams.close();
  }

  readonly process: StreamingMethod = (call) => {
    const { dialogue } = new ProcessedRequest(call, this);
    return (piece, isLast) => dialogue.receive(piece, isLast);
  };

  begin(request: ProcessedRequest, sent: SentRequest): void {
    const { clusters } = this;
    const { upstreamName = '' } = sent;
    if (clusters.size < MOST_CLUSTERS) clusters.add(upstreamName);
    new Exchange(this.admitter, request).start(
      this.policy,
      clusters.has(upstreamName) ? sent : { ...sent, upstreamName: '' },
    );
  }
}
