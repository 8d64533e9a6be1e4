import type { Admission } from '../admission/admission.ts';
import type { SettledCharge } from '../admission/settlement.ts';
import type { Observer, TokenBasis } from '../core/observer.ts';
import type { PolicyRequest } from '../policy/request.ts';
import {
  asksForStream,
  inputEstimateOf,
  lacksUsage,
  mostOutputOf,
  type TokenKind,
  tokensOf,
} from './llm/requests.ts';
import { ResponseReader } from './response-reader.ts';

const [BODY, TOKENS] = ['body:', 'tokens:'];
// Some models stream nothing while they reason.
const TOKENS_PER_SILENT_SECOND = 100;

const sourceOf = ({ settlement }: SettledCharge): string => settlement?.settle ?? '';

const readsResponse = (charge: SettledCharge): boolean => sourceOf(charge).includes(':');
const countsTokens = (charge: SettledCharge): boolean => sourceOf(charge).startsWith(TOKENS);

/** Undefined if no limit settles from the body of the response. */
export function meterFor(
  admission: Admission,
  request: PolicyRequest,
  observer: Observer,
): ResponseMeter | undefined {
  return admission.unsettled.some(readsResponse)
    ? new ResponseMeter(admission, request, observer)
    : undefined;
}

/** Settles the charges of one request from the body of its response, however that ends. */
export class ResponseMeter {
  /** Whether the request must be rewritten, as its stream would otherwise have no usage. */
  readonly mustAskForUsage: boolean;
  private reader: ResponseReader | undefined = undefined;
  private status = 0;
  private isSettled = false;
  private isOver = false;
  private readonly inputEstimate: number;
  private readonly mostOutput: number;
  private readonly isStream: boolean;
  private readonly refersToMore: boolean;
  private readonly sentAt = performance.now();
  private silentMs: number | undefined = undefined;

  constructor(
    private readonly admission: Admission,
    request: PolicyRequest,
    private readonly observer: Observer,
  ) {
    this.mustAskForUsage = admission.unsettled.some(countsTokens) && lacksUsage(request);
    this.inputEstimate = inputEstimateOf(request);
    this.mostOutput = mostOutputOf(request, Number.POSITIVE_INFINITY);
    this.isStream = asksForStream(request);
    this.refersToMore = request.body.prompt?.refersToMore === true;
  }

  /** Whether no estimate could stand in for the usage that is still to come. */
  get needsEnd(): boolean {
    return this.refersToMore && this.reader?.usage.input === undefined;
  }

  /** The caller has left. A stream that has not begun counts as cut, and not as lost. */
  leave(): void {
    if (this.isStream && this.reader === undefined) this.begin(200, true);
  }

  /** Whether the rest of the response can change nothing. */
  get hasAll(): boolean {
    return this.isSettled && this.admission.unsettled.every(countsTokens);
  }

  begin(status: number, isStream: boolean): void {
    const names = this.admission.unsettled
      .map(sourceOf)
      .filter((source) => source.startsWith(BODY));
    this.status = status;
    this.reader = new ResponseReader(
      names.map((name) => name.slice(BODY.length)),
      isStream,
    );
  }

  push(bytes: Uint8Array): void {
    if (this.isOver) return;
    this.reader?.push(bytes);
    if (this.reader?.usage.streamed) this.silentMs ??= performance.now() - this.sentAt;
    // A caller may send its next call as soon as it has this piece.
    if (this.isSettled || !this.reader?.usage.isFinal) return;
    this.isSettled = true;
    this.settle(true);
  }

  /** `isWhole` is false if either side cut the response short, or it could not be decoded. */
  end(isWhole: boolean): void {
    if (this.isOver) return;
    this.isOver = true;
    if (isWhole) this.reader?.end();
    const { admission, observer } = this;
    const basis = this.settle(isWhole);
    const counted = new Set<string>();
    for (const charge of admission.unsettled.filter(readsResponse)) {
      const { limit, cost } = charge;
      if (counted.has(limit.name)) continue;
      counted.add(limit.name);
      const isFound = countsTokens(charge)
        ? basis !== 'reserved'
        : this.fieldOf(sourceOf(charge)) !== undefined;
      if (isWhole && !isFound && this.status < 300) observer.unreadableCost?.(limit);
      if (countsTokens(charge))
        observer.metered?.(limit, admission.settledCost(charge) ?? cost, basis);
    }
  }

  private fieldOf(source: string): unknown {
    return this.reader?.fields.get(source.slice(BODY.length));
  }

  private settle(isWhole: boolean): TokenBasis {
    const [basis, input, output] = this.reckon(isWhole);
    const { unsettled } = this.admission;
    this.admission.settle((source, limit) => {
      if (source.startsWith(BODY)) return this.fieldOf(source);
      if (!source.startsWith(TOKENS)) return undefined;
      const tokens = tokensOf(source.slice(TOKENS.length) as TokenKind, input, output);
      const reserved = unsettled.find((charge) => charge.limit === limit)?.cost ?? 0;
      return basis === 'reserved' ? Math.max(reserved, tokens) : tokens;
    });
    return basis;
  }

  /** Under `reserved`, the figures count only if they pass the reservation. */
  private reckon(isWhole: boolean): [basis: TokenBasis, input: number, output: number] {
    if (this.reader === undefined) return ['reserved', 0, 0];
    const { usage, isStream } = this.reader;
    const { input, output, streamed } = usage;
    if (usage.isFinal) return ['reported', input ?? 0, output];
    const isError = this.status >= 300 || (usage.hasFailed && streamed === 0);
    if (isError && input === undefined) return ['reported', 0, 0];
    const silentSeconds = Math.floor((this.silentMs ?? performance.now() - this.sentAt) / 1000);
    // Those that state their input early also stream their reasoning, or count it as they go.
    const unseen =
      isStream && !isWhole && input === undefined
        ? Math.min(this.mostOutput, silentSeconds * TOKENS_PER_SILENT_SECOND)
        : 0;
    const guess = [input ?? this.inputEstimate, Math.max(output, streamed + unseen)] as const;
    const isCut = !isWhole || usage.hasFailed || input !== undefined;
    return [isStream && isCut ? 'estimated' : 'reserved', ...guess];
  }
}
