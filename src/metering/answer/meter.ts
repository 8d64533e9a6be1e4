import type { Admission } from '../../admission/admission.ts';
import type { SettledCharge } from '../../admission/settlement.ts';
import { modelCostName } from '../../core/money.ts';
import type { TokenBasis } from '../../core/observer.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import { callOf, type ModelCall } from '../llm/call.ts';
import { inputOf, outputOf, plainStep, type Step } from '../llm/step.ts';
import { FROM_USAGE, type Tariff, tariffOf } from '../llm/tariff.ts';
import { GrowingCharge, TOKENS_PER_SILENT_SECOND } from './growing-charge.ts';
import { AnswerReader, type Framing } from './reader.ts';

const BODY = 'body:';

const fieldOf = ({ settlement }: SettledCharge): string | undefined =>
  settlement?.settle?.startsWith(BODY) ? settlement.settle.slice(BODY.length) : undefined;

const readsAnswer = (charge: SettledCharge): boolean =>
  Boolean(tariffOf(charge) ?? fieldOf(charge));

/** The same steps, with at least so much output among them. */
function withOutput(steps: readonly Step[], least: number): readonly Step[] {
  const missing = least - steps.reduce((sum, step) => sum + outputOf(step), 0);
  return steps.map((step, i) =>
    i === 0 && missing > 0 ? { ...step, output: step.output + missing } : step,
  );
}

/** Undefined if no limit settles from the body of the answer. */
export function meterFor(admission: Admission, request: PolicyRequest): Meter | undefined {
  return admission.isOpen && admission.unsettled.some(readsAnswer)
    ? new Meter(admission, request)
    : undefined;
}

/** Settles the charges of one request from the body of its answer, however that ends. */
export class Meter {
  /** Set if a limit counts a model's tokens or money. */
  readonly call: ModelCall | undefined;
  /** Is told of a budget that has no room for the call to go on. */
  onSpent: ((charge: SettledCharge) => void) | undefined = undefined;
  private readonly growing: GrowingCharge | undefined;
  private reader: AnswerReader | undefined = undefined;
  private status = 0;
  private isSettled = false;
  private isOver = false;
  private readonly sentAt = performance.now();
  private silentMs: number | undefined = undefined;

  constructor(
    private readonly admission: Admission,
    private readonly request: PolicyRequest,
  ) {
    this.call = admission.unsettled.some(tariffOf) ? callOf(request) : undefined;
    this.growing =
      this.call && new GrowingCharge(admission, this.call, (charge) => this.onSpent?.(charge));
  }

  get framing(): Framing | undefined {
    return this.reader?.framing;
  }

  /** Whether no estimate could stand in for the usage that is still to come. */
  get needsEnd(): boolean {
    const { call, admission } = this;
    const unseen = this.request.body.prompt?.unseenInput;
    if (call === undefined) return false;
    if (unseen === 'fetched' || (unseen && this.reader?.usage.steps === undefined)) return true;
    if (admission.unsettled.some((charge) => tariffOf(charge)?.prices.hasMediaOutput(call)))
      return true;
    // A provider finishes an answer that is not streamed, and bills it, whoever is left to read it.
    const holdsLess = (charge: SettledCharge): boolean => {
      const tariff = tariffOf(charge);
      return (
        !!tariff &&
        (tariff.isMoney || Number.isFinite(call.cap)) &&
        charge.cost < tariff.estimate(call, call.cap)
      );
    };
    return !call.isStream && admission.unsettled.some(holdsLess);
  }

  /** Whether the rest of the answer can change nothing. */
  get hasAll(): boolean {
    return (
      this.isSettled &&
      this.admission.unsettled.every(({ settlement }) => settlement?.settle === FROM_USAGE)
    );
  }

  /** The call is being cancelled. A stream that has not begun counts as cut, and not as lost. */
  leave(): void {
    if (this.reader === undefined && this.call?.isStream) this.begin(200, 'events');
  }

  begin(status: number, framing: Framing): void {
    const names = this.admission.unsettled.flatMap((charge) => fieldOf(charge) ?? []);
    this.status = status;
    this.reader = new AnswerReader(this.call ?? { apis: [], answers: 1 }, names, framing);
  }

  push(bytes: Buffer): void {
    const { reader } = this;
    if (this.isOver || reader === undefined) return;
    reader.push(bytes);
    const { streamed, isFinal } = reader.usage;
    if (streamed > 0) this.silentMs ??= performance.now() - this.sentAt;
    if (!isFinal) this.growing?.update(streamed);
    // A caller may send its next call as soon as it has this piece.
    if (this.isSettled || !isFinal) return;
    this.isSettled = true;
    this.settle(...this.usageSoFar(true));
  }

  /** `isWhole` is false if either side cut the answer short, or it could not be decoded. */
  end(isWhole: boolean): void {
    if (this.isOver) return;
    this.isOver = true;
    if (isWhole) this.reader?.end();
    const [basis, steps] = this.usageSoFar(isWhole);
    this.settle(basis, steps);
    this.report(basis, isWhole);
    if (this.call) this.recordCost(this.call, steps);
  }

  private settle(basis: TokenBasis, steps: readonly Step[]): void {
    const { admission, call, reader } = this;
    this.growing?.stop();
    if (reader?.fields.size)
      admission.settle((source) => reader.fields.get(source.slice(BODY.length)));
    if (call === undefined) return;
    admission.bill.reprice((charge) => {
      const tariff = tariffOf(charge);
      if (!tariff?.canPrice(call))
        return tariff && steps.length === 0 && basis === 'reported' ? 0 : undefined;
      const cost = tariff.costOf(call, steps);
      return basis === 'reserved' ? Math.max(charge.cost, cost) : cost;
    });
  }

  /** What the call used, and how that is known. Under `reserved`, the steps count only if they pass the reservation. */
  private usageSoFar(isWhole: boolean): [basis: TokenBasis, steps: readonly Step[]] {
    const { reader, call } = this;
    if (call === undefined) return ['reserved', []];
    const { steps = [], streamed = 0, isFinal, hasFailed } = reader?.usage ?? {};
    if (isFinal) return ['reported', steps];
    const stated = steps.some(inputOf) ? steps : undefined;
    // A provider bills nothing for a call that it fails before any output.
    if (!stated && (this.status >= 300 || (hasFailed && streamed === 0))) return ['reported', []];
    const isStream = reader !== undefined && reader.framing !== 'whole';
    const saysNothing = isWhole && streamed === 0 && !stated;
    if (!isStream || saysNothing) return ['reserved', stated ?? [plainStep(call.inputEstimate, 0)]];
    // An API that states its input early also streams or counts its reasoning, so no unseen output is added.
    return [
      'estimated',
      stated
        ? withOutput(stated, streamed)
        : [plainStep(call.inputEstimate, streamed + this.unseenOutput(call))],
    ];
  }

  /** What a model may have reasoned before its first word. */
  private unseenOutput({ cap }: ModelCall): number {
    const silentSeconds = Math.floor((this.silentMs ?? performance.now() - this.sentAt) / 1000);
    return Math.min(cap, silentSeconds * TOKENS_PER_SILENT_SECOND);
  }

  private report(basis: TokenBasis, isWhole: boolean): void {
    const { admission, call } = this;
    const { observer } = admission.front;
    const counted = new Set<string>();
    for (const charge of admission.unsettled.filter(readsAnswer)) {
      const { limit, cost } = charge;
      if (counted.has(limit.name)) continue;
      counted.add(limit.name);
      const tariff = tariffOf(charge);
      const isStated = admission.bill.isStated(charge);
      const isPriced = basis !== 'reserved' && tariff?.canPrice(call as ModelCall) === true;
      if (isWhole && !isStated && !isPriced && this.status < 300) observer.unreadableCost?.(limit);
      if (tariff)
        observer.metered?.(
          limit,
          admission.settledCost(charge) ?? cost,
          isStated ? 'reported' : isPriced ? basis : 'reserved',
        );
    }
  }

  /** Adds the call's cost to its caller's usage, by model. With a limit in money, the parts add up to its charge. */
  private recordCost(call: ModelCall, steps: readonly Step[]): void {
    const { admission } = this;
    const metered = admission.unsettled.filter(tariffOf);
    if (metered.length === 0) return;
    const { prices } = tariffOf(metered[0] as SettledCharge) as Tariff;
    const inMoney = metered.find((charge) => tariffOf(charge)?.isMoney);
    if (!inMoney && prices.unpricedIn(call) !== undefined) return;
    const parts = prices.costsOf(call, steps.length > 0 ? steps : [plainStep(0, 0)]);
    const sum = parts.reduce((total, [, cost]) => total + cost, 0);
    const charged = inMoney ? (admission.settledCost(inMoney) ?? inMoney.cost) : sum;
    const recorded = charged === sum ? parts : [[parts[0]?.[0] ?? '', charged] as const];
    for (const [model, cost] of recorded)
      if (cost > 0) admission.record(modelCostName(prices.reportedName(call, model)), cost);
  }
}
