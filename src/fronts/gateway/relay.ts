import type { Passage } from '../../gate/gate.ts';
import { faultAnswer } from '../../http/answers.ts';
import { withCors } from '../../http/cors.ts';
import { quotaHeaders } from '../../http/quota-headers.ts';
import { type Fields, fieldValue, type ResponseHead } from '../../transport/http1/parser.ts';
import type { Exchange, ResponseSource } from '../../transport/http1/server-request.ts';
import type { AnswerListener, UpstreamCall } from '../../transport/upstream/call.ts';
import { responseHeaders } from './proxy-headers.ts';

/** Relays one answer from the upstream to the caller, at the pace of the slower of them. */
export class Relay implements AnswerListener, ResponseSource {
  call: UpstreamCall | undefined = undefined;
  private holdsHead = false;

  constructor(
    protected readonly exchange: Exchange,
    private readonly passage: Passage,
    readonly stallMs: number,
  ) {}

  onHead({ status, reason, fields }: ResponseHead): void {
    const { exchange } = this;
    const { admission, quota, cors } = this.passage;
    if (admission.isOpen) admission.settle((name) => fieldValue(fields, name), status);
    const hasLength = typeof fields.framing === 'number' && status !== 204 && status !== 101;
    const headers = withCors(responseHeaders(fields, quota), cors);
    exchange.begin(status, reason, headers, hasLength ? fields.framing : undefined);
    // Until some of the body comes, a failure can still be a 502. But a stream's first event may be far off.
    this.holdsHead = hasLength;
    if (status === 101 && exchange.gone) this.call?.cancel();
    else if (status === 101 && exchange.body) this.call?.sendFrames(exchange.body);
  }

  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    if (this.holdsHead && piece.length === 0 && !isLast) return true;
    if (trailers) this.passage.admission.settle((name) => fieldValue(trailers, name));
    return this.exchange.write(piece, isLast, trailers && responseHeaders(trailers, []));
  }

  onFailure({ code = '' }: NodeJS.ErrnoException, mayBeSeen: boolean): void {
    const { exchange } = this;
    if (exchange.hasBegun) {
      // Only a cut connection tells the caller that the body is incomplete.
      exchange.line.cut();
      return;
    }
    const { evaluation, admission, quota, cors } = this.passage;
    const headers = mayBeSeen ? quota : quotaHeaders(admission.cancel(), evaluation.policy.headers);
    const fault = /TIMED?OUT/.test(code) ? 'GATEWAY_TIMEOUT' : 'BAD_GATEWAY';
    const answer = faultAnswer(fault, withCors(headers, cors), evaluation.request.id);
    admission.settle(() => undefined, answer.status);
    exchange.send(answer);
  }

  resume(): void {
    this.call?.resume();
  }

  abandon(): void {
    this.call?.cancel();
  }
}
