import type { Transform } from 'node:stream';
import { type Fields, fieldValue, type ResponseHead } from '../../http/fields.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import type { AnswerListener } from '../../transport/upstream/call.ts';
import { decoderFor, isIdentity, readableAmong } from '../codings.ts';
import type { Api } from '../llm/api.ts';
import { UnaskedUsageFilter } from '../llm/unasked-usage.ts';
import type { Meter } from './meter.ts';
import { framingOf } from './reader.ts';

/** The new values of some request headers, or undefined for those that are dropped. */
export type ChangedHeaders = ReadonlyMap<string, string | undefined>;

/** The request headers that keep an answer whole and readable. A stream comes plain, so that an event can be added to it. */
export function meteredHeaders(
  fields: Fields,
  { call }: Meter,
  isRewritten: boolean,
): ChangedHeaders {
  const changed = new Map([
    ['accept-encoding', readableAmong(call?.isStream ? '' : fieldValue(fields, 'accept-encoding'))],
    ['range', undefined],
    ['x-goog-fieldmask', undefined],
  ]);
  return isRewritten ? changed.set('content-encoding', undefined) : changed;
}

/** Where a metered answer goes on to. */
export interface AnswerSink extends AnswerListener {
  readonly isBackedUp: boolean;
  /** Asks the upstream for more. */
  resume(): void;
}

/** What an event ends with, in the framings whose streams can take one more. */
const EVENT_ENDS: Partial<Record<string, RegExp>> = { events: /\n\r?\n$/, lines: /\n$/ };

/** Shows an upstream's answer to a meter as it passes, so that the cost is settled before its end. */
export class MeteredAnswer implements AnswerListener {
  private decoder: Transform | undefined = undefined;
  private isReadable = true;
  private filter: UnaskedUsageFilter | undefined = undefined;
  /** Whether the caller gets it plain and with no stated length. */
  private canGrow = false;
  /** The last bytes that the caller was given. */
  private tail = '\n\n';

  constructor(
    readonly meter: Meter,
    /** Whether the gateway asked for a usage event that the caller did not. */
    private readonly hidesUsage: boolean,
    private readonly next: AnswerSink,
  ) {}

  /** Whether the caller gets other bytes than the upstream sent. */
  get isEdited(): boolean {
    return this.filter !== undefined;
  }

  onHead(head: ResponseHead): void {
    const { status, fields } = head;
    const [coding, type] = [
      fieldValue(fields, 'content-encoding'),
      fieldValue(fields, 'content-type'),
    ];
    if (!isIdentity(coding)) this.decodeWith(decoderFor(coding)?.());
    this.meter.begin(status, this.isReadable ? framingOf(type) : 'whole');
    // Servers that imitate an API often get a stream's Content-Type wrong.
    const isStream = status === 200 && !type?.includes('json');
    if (this.hidesUsage && this.isReadable && isStream) this.filter = new UnaskedUsageFilter();
    this.canGrow =
      this.filter !== undefined || (isIdentity(coding) && typeof fields.framing !== 'number');
    this.next.onHead(this.filter ? { ...head, fields: asDecoded(fields) } : head);
  }

  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    const { decoder } = this;
    if (decoder === undefined) {
      if (this.isReadable) this.meter.push(piece);
      return this.pass(piece, isLast, trailers);
    }
    const decoderHasRoom = decoder.write(piece);
    // The caller gets the end only once the cost is settled.
    if (isLast)
      decoder.once('close', () => this.pass(this.filter ? NO_BYTES : piece, true, trailers)).end();
    else if (this.filter === undefined) this.pass(piece, false);
    return decoderHasRoom && !this.next.isBackedUp;
  }

  onFailure(error: NodeJS.ErrnoException): void {
    const held = this.filter?.push('', true);
    if (held) this.next.onBody(Buffer.from(held, 'latin1'), false, undefined);
    this.next.onFailure(error);
  }

  /** An event that tells the caller of an error, if this is a stream that can end with one. */
  errorEvent(message: string): Buffer | undefined {
    const api = this.meter.call?.apis[0] as Api | undefined;
    const [end, event] = [
      EVENT_ENDS[this.meter.framing ?? ''],
      (api?.errorEvent ?? api?.maker.errorEvent)?.(message),
    ];
    return this.canGrow && event && end?.test(this.tail) ? Buffer.from(event) : undefined;
  }

  /** Settles by what has been read, if the answer has not come to its end. */
  close(): void {
    this.meter.end(false);
    this.decoder?.destroy();
  }

  private decodeWith(decoder: Transform | undefined): void {
    this.isReadable = decoder !== undefined;
    this.decoder = decoder
      ?.on('data', (piece: Buffer) => {
        this.meter.push(piece);
        if (this.filter) this.pass(piece, false);
      })
      .on('drain', () => this.next.resume())
      .on('error', (error) => {
        this.isReadable = false;
        this.decoder = undefined;
        // What the caller gets was to come from the decoder.
        if (this.filter) this.next.onFailure(error);
        else this.next.resume();
      });
  }

  private pass(piece: Buffer, isLast: boolean, trailers?: Fields): boolean {
    if (isLast) this.meter.end(true);
    const shown = this.filter
      ? Buffer.from(this.filter.push(piece.toString('latin1'), isLast), 'latin1')
      : piece;
    if (this.canGrow && !isLast)
      this.tail = (this.tail + shown.toString('latin1', shown.length - 3)).slice(-3);
    return this.next.onBody(shown, isLast, trailers);
  }
}

/** The head of the same body, once it is decoded and may be shorter. */
function asDecoded(fields: Fields): Fields {
  const isKept = (i: number): boolean => fields.names[i] !== 'content-encoding';
  const rawHeaders = fields.rawHeaders.filter((_, i) => isKept(i >> 1));
  return {
    ...fields,
    rawHeaders,
    names: fields.names.filter((_, i) => isKept(i)),
    framing: 'chunked',
  };
}
