import type { Transform } from 'node:stream';
import { Relay } from '../fronts/gateway/relay.ts';
import type { Passage } from '../gate/gate.ts';
import {
  type Fields,
  fieldValue,
  isEventStream,
  NO_BYTES,
  type ResponseHead,
} from '../transport/http1/parser.ts';
import type { Exchange } from '../transport/http1/server-request.ts';
import { decoderFor } from './codings.ts';
import { UnaskedUsageFilter } from './llm/unasked-usage.ts';
import type { ResponseMeter } from './response-meter.ts';

const LINGER_MS = 2000;
const LONGEST_LINGER_MS = 600_000;

export interface Settling {
  /** Set if a limit settles from the body. */
  readonly meter: ResponseMeter | undefined;
  /** Whether the gateway asked for a usage event that the caller did not. */
  readonly hidesUsage: boolean;
  /** The relays whose callers have left. */
  readonly lingering: Set<SettlingRelay>;
}

/** A relay whose answer has the real cost. It reads that as it passes, and for a moment after a hang-up. */
export class SettlingRelay extends Relay {
  private decoder: Transform | undefined = undefined;
  private isReadable = true;
  private filter: UnaskedUsageFilter | undefined = undefined;
  private linger: NodeJS.Timeout | undefined = undefined;
  private isOver = false;

  constructor(
    exchange: Exchange,
    passage: Passage,
    stallMs: number,
    private readonly settling: Settling,
  ) {
    super(exchange, passage, stallMs);
  }

  override onHead(head: ResponseHead): void {
    const { meter, hidesUsage } = this.settling;
    const { status, fields } = head;
    const coding = fieldValue(fields, 'content-encoding')?.toLowerCase().replace('identity', '');
    if (meter && coding) this.decodeWith(decoderFor(coding), meter);
    meter?.begin(status, isEventStream(fields) && this.isReadable);
    // Servers that imitate an API often get a stream's Content-Type wrong.
    const isStream = status === 200 && !fieldValue(fields, 'content-type')?.includes('json');
    if (hidesUsage && this.isReadable && isStream) this.filter = new UnaskedUsageFilter();
    super.onHead(this.filter ? { ...head, fields: asDecoded(fields) } : head);
    // A cost in the head can be outranked only by a trailer, and those need chunks.
    if (meter === undefined && fields.framing !== 'chunked') this.isOver = true;
    if (this.isOver && this.linger) this.stop();
  }

  override onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    const { decoder } = this;
    if (decoder === undefined) {
      if (this.isReadable) this.settling.meter?.push(piece);
      return this.pass(piece, isLast, trailers);
    }
    const isDecoding = decoder.write(piece);
    // The caller gets the end only once the cost is settled.
    if (isLast)
      decoder.once('close', () => this.pass(this.filter ? NO_BYTES : piece, true, trailers)).end();
    return (
      (isLast || this.filter !== undefined || this.pass(piece, false)) &&
      isDecoding &&
      (this.exchange.gone || !this.exchange.line.writer.isBackedUp)
    );
  }

  override onFailure(error: NodeJS.ErrnoException, mayBeSeen: boolean): void {
    super.onFailure(error, mayBeSeen);
    this.finish(false);
  }

  override abandon(): void {
    if (this.isOver || this.settling.meter?.hasAll || this.exchange.body?.isComplete === false) {
      this.stop();
      return;
    }
    this.linger = setTimeout(
      () => this.stop(),
      this.settling.meter?.needsEnd ? LONGEST_LINGER_MS : LINGER_MS,
    );
    this.settling.lingering.add(this);
    this.resume();
  }

  /** Cancels the call, and settles it by what has been read. */
  stop(): void {
    super.abandon();
    this.settling.meter?.leave();
    this.finish(false);
  }

  private decodeWith(decoder: Transform | undefined, meter: ResponseMeter): void {
    this.isReadable = decoder !== undefined;
    this.decoder = decoder
      ?.on('data', (piece: Buffer) => {
        meter.push(piece);
        if (this.filter) this.pass(piece, false);
      })
      .on('drain', () => this.resume())
      .on('error', () => {
        this.isReadable = false;
        this.decoder = undefined;
        // What the caller gets was to come from the decoder.
        if (this.filter) this.exchange.line.cut();
        this.resume();
      });
  }

  private pass(piece: Buffer, isLast: boolean, trailers?: Fields): boolean {
    if (isLast) this.finish(true);
    const shown = this.filter
      ? Buffer.from(this.filter.push(piece.toString('latin1'), isLast), 'latin1')
      : piece;
    return super.onBody(shown, isLast, trailers);
  }

  private finish(isWhole: boolean): void {
    this.isOver = true;
    clearTimeout(this.linger);
    this.settling.lingering.delete(this);
    this.settling.meter?.end(isWhole);
    this.decoder?.destroy();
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
