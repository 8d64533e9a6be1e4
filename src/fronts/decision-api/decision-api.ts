// The decision API is the front for a program that names its limits and keys itself, in JSON over HTTP.
//
//   guard.ts → bodies.ts → idempotency.ts → demand.ts → the admitter → open-decisions.ts → answers.ts

import type { Admission } from '../../admission/admission.ts';
import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Config, DecisionApiSettings } from '../../config/config.ts';
import { hasSlots } from '../../core/limit.ts';
import type { Observer } from '../../core/observer.ts';
import { type Store, whenAnswered } from '../../core/store.ts';
import { toWire } from '../../core/text.ts';
import type { Span } from '../../core/tracing.ts';
import { finalRecordOf, recordOf, verdictOf } from '../../gate/decision-record.ts';
import { jsonAnswer } from '../../http/answers.ts';
import { fieldValue } from '../../http/fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { PolicyRequest } from '../../policy/request.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import { decisionJson } from './answers.ts';
import { type Body, MAX_BODY_KIB, parseBody } from './bodies.ts';
import { CallError } from './call-error.ts';
import { type Demand, NamedLimits } from './demand.ts';
import { Guard } from './guard.ts';
import { MAX_HOLDS } from './holds.ts';
import { type CallResult, once } from './idempotency.ts';
import { OpenDecisions } from './open-decisions.ts';
import { RecordPlaces } from './record-places.ts';

const JSON_TYPE = /^application\/json\s*(;|$)/i;

interface Call {
  readonly incoming: Incoming;
  readonly body: Body;
  readonly span: Span | undefined;
  /** Whether it has an Idempotency-Key, by which a caller who lost the answer can have it again. */
  readonly isRepeatable: boolean;
}

interface Verb {
  readonly fields: readonly string[];
  readonly changesNothing?: boolean;
  run(call: Call): CallResult | Promise<CallResult>;
}

export class DecisionApi {
  private readonly admitter: Admitter;
  private readonly places: RecordPlaces;
  private readonly openDecisions: OpenDecisions;
  private readonly guard = new Guard();
  private limits: NamedLimits;
  private readonly verbs = new Map<string, Verb>([
    ['/v1/consume', { fields: ['keys', 'cost'], run: (call) => this.consume(call) }],
    [
      '/v1/peek',
      { fields: ['keys', 'cost'], changesNothing: true, run: (call) => this.peek(call) },
    ],
    ['/v1/settle', { fields: ['id', 'cost'], run: (call) => this.settle(call) }],
  ]);

  constructor(
    policy: Config,
    store: Store,
    private readonly observer: Observer,
  ) {
    this.limits = new NamedLimits(policy);
    this.admitter = new Admitter(store, observer, Bans.of(store));
    this.places = new RecordPlaces(store, observer);
    this.openDecisions = new OpenDecisions(this.admitter, this.places);
  }

  private get settings(): DecisionApiSettings {
    return this.limits.policy.decisionApi as DecisionApiSettings;
  }

  usePolicy(policy: Config): void {
    this.limits = new NamedLimits(policy);
  }

  close(): void {
    this.openDecisions.close();
  }

  async handle(incoming: Incoming): Promise<void> {
    const span = this.observer.tracer?.startSpan(incoming.request);
    if (span?.isSampled) incoming.onEnd(() => span.end(incoming));
    try {
      const verb = this.verbOf(incoming);
      const bytes = incoming.body ? await incoming.body.read(MAX_BODY_KIB * 1024) : NO_BYTES;
      const body = parseBody(bytes, verb.fields);
      const key = verb.changesNothing ? undefined : fieldValue(incoming.fields, 'idempotency-key');
      const call = { incoming, body, span, isRepeatable: key !== undefined };
      const { json, isRepeat } = await (key === undefined
        ? verb.run(call)
        : once(this.places, key, [incoming.request.target, body], () => verb.run(call)));
      incoming.send(jsonAnswer(200, isRepeat ? ['idempotent-replayed', 'true'] : [], toWire(json)));
    } catch (error) {
      incoming.send(this.reported(error).answer);
    }
  }

  /** Throws unless the head is that of a call which may be made. */
  private verbOf(incoming: Incoming): Verb {
    const { method, target, fault } = incoming.request;
    if (fault) throw new CallError('BAD_REQUEST', 'The request is malformed.');
    this.guard.check(incoming, this.settings.token);
    const verb = this.verbs.get(target);
    if (verb === undefined)
      throw new CallError(
        'NOT_FOUND',
        `The calls are ${[...this.verbs.keys()].join(', ')}, with no query.`,
      );
    if (method !== 'POST') throw new CallError('METHOD_NOT_ALLOWED', 'Use POST.');
    // A page cannot send this type to another site without a preflight, which is never granted.
    if (!JSON_TYPE.test(fieldValue(incoming.fields, 'content-type') ?? ''))
      throw new CallError('NOT_JSON', 'Send Content-Type: application/json.');
    return verb;
  }

  private consume(call: Call): CallResult | Promise<CallResult> {
    const { policy } = this.limits;
    const demand = this.limits.demandOf(call.body);
    const { charges, unlimited, fault, tally } = demand;
    if (this.openDecisions.holds.isFull && charges.some(({ limit }) => hasSlots(limit)))
      throw new CallError(
        'TOO_MANY_OPEN',
        `This node holds ${MAX_HOLDS} decisions that nobody has settled.`,
      );
    const options = { fault, unlimited, tally, grants: policy.directory.grants };
    return whenAnswered(this.admitter.admit(fault ? [] : charges, options), (admission) =>
      this.conclude(call, demand, admission),
    ) as CallResult | Promise<CallResult>;
  }

  private conclude(
    call: Call,
    demand: Demand,
    admission: Admission,
  ): CallResult | Promise<CallResult> {
    const { allowed, decision } = admission;
    admission.isUnderway = allowed;
    if (!allowed) demand.tally?.count(0, 1);
    else if (demand.tally) admission.countIn(demand.tally);
    this.record(call, demand, admission);
    if (!allowed || !admission.isOpen) {
      admission.end();
      return { json: decisionJson(demand, decision), tookEffect: allowed };
    }
    // A caller whom a limit has queued starts its work only after that wait.
    const timeoutMs = this.settings.slotTimeoutMs + admission.delayMs;
    return this.openDecisions.open(admission, demand, timeoutMs).then((id) => {
      if (call.incoming.gone && !call.isRepeatable) this.openDecisions.abandon(id);
      return { json: decisionJson(demand, decision, id), tookEffect: true };
    });
  }

  private async peek({ body }: Call): Promise<CallResult> {
    const { grants } = this.limits.policy.directory;
    const demand = this.limits.demandOf(body);
    const isAsked = demand.fault === undefined && demand.charges.length > 0;
    const decision = isAsked ? await this.admitter.peek(demand.charges, grants) : undefined;
    return { json: decisionJson(demand, decision), tookEffect: false };
  }

  private async settle({ body }: Call): Promise<CallResult> {
    const settled = await this.openDecisions.settle(this.limits, body);
    return { json: JSON.stringify({ settled }), tookEffect: settled };
  }

  /** Tells the trace, the dashboard's list of refusals and the decision log. */
  private record({ incoming, span }: Call, demand: Demand, admission: Admission): void {
    const { observer } = this;
    const { policy } = this.limits;
    const evaluation = (): Evaluation => {
      const { request: sent } = incoming;
      const request = new PolicyRequest(
        { ...sent, peer: demand.address ?? sent.peer, forwardedFor: undefined },
        0,
        observer,
      );
      Object.assign(request, { identity: demand.identity, span });
      return {
        policy,
        request,
        destination: undefined,
        isQuotaQuery: false,
        charges: demand.charges,
      };
    };
    const { allowed } = admission;
    if (span?.isSampled) span.decided(verdictOf(evaluation(), admission, 0));
    if (!allowed)
      observer.refused?.(admission.charges[0]?.key ?? '', () =>
        recordOf(evaluation(), admission, Date.now()),
      );
    if (policy.decisionLog === 'all' || (policy.decisionLog === 'refused' && !allowed))
      observer.recorded?.(finalRecordOf(evaluation(), admission, performance.now(), undefined));
  }

  private reported(error: unknown): CallError {
    if (!(error instanceof CallError)) {
      this.observer.failed?.(error);
      return new CallError('INTERNAL_ERROR', 'Weirgate has a fault. The log has the cause.');
    }
    if (error.status === 400) this.observer.rejected?.('BAD_REQUEST');
    if (error.code === 'TOO_MANY_OPEN')
      this.observer.misconfigured?.(
        'the decision API holds too many decisions that nobody has settled: settle each id, or lower slotTimeout',
      );
    if (error.status === 413) this.observer.rejected?.('BODY_TOO_LARGE');
    return error;
  }
}
