import type { BodyListener, BodyReading } from '../../gate/responder.ts';
import { type Fields, fieldValue } from '../../http/fields.ts';
import { BodyReader, LOOK_AHEAD_BYTES, type ReaderOptions } from '../../metering/body/reader.ts';
import { isIdentity } from '../../metering/codings.ts';
import { NO_BODY } from '../../policy/body-fields.ts';
import { RequestBody } from '../../transport/request-body.ts';
import type { Dialogue } from './dialogue.ts';
import { BUFFERED, STREAMED } from './protocol.ts';

/**
 * A request's body, which Envoy sends when it is asked. Envoy holds the request until all of it has been read. Only a long
 * form that is read for its `_method` is streamed, and each piece of that is let through once the reader has passed it.
 */
export class SentBody implements BodyReading {
  readonly reader: BodyReader;
  readonly mode: number;
  private readonly input = new RequestBody(() => {});
  /** The offset at which each unanswered piece ends. It is infinite for the last, which waits for the reader's end. */
  private readonly ends: number[] = [];
  private receivedBytes = 0;
  private passedBytes = 0;

  constructor(
    fields: Fields,
    options: ReaderOptions,
    private readonly dialogue: Dialogue,
    evict: () => void,
  ) {
    const isShort = Number(fields.framing) <= LOOK_AHEAD_BYTES;
    const isPlain = isIdentity(fieldValue(fields, 'content-encoding'));
    this.mode = options.needs.readsOnlyMethod && isPlain && !isShort ? STREAMED : BUFFERED;
    this.reader = new BodyReader({ body: this.input, fields, evict }, options);
    if (this.mode === STREAMED)
      this.reader.output.pipe({ take: (piece, isLast) => this.letThrough(piece, isLast) });
  }

  get isComplete(): boolean {
    return this.input.isComplete;
  }

  add(piece: Buffer, isLast: boolean): void {
    const isWhole = isLast || this.mode === BUFFERED;
    this.receivedBytes += piece.length;
    this.ends.push(isWhole ? Number.POSITIVE_INFINITY : this.receivedBytes);
    this.input.add(piece, isWhole);
    if (piece.length === 0 && !isWhole) this.letThrough(piece, false);
  }

  async run(listener: BodyListener): Promise<void> {
    // Envoy calls the upstream as it begins to stream a body, so the request must have had its turn by then.
    if (this.mode === STREAMED && !(await listener(NO_BODY, false))) return;
    await this.reader.run(listener);
  }

  /** Envoy has been told to pass the whole body on, and has its own copy. */
  discard(): void {
    this.reader.dropRewrite(false);
    this.reader.output.discard();
  }

  interrupt(): void {
    this.reader.interrupt();
  }

  close(): void {
    this.reader.close();
  }

  private letThrough(piece: Buffer, isLast: boolean): boolean {
    this.passedBytes = isLast ? Number.POSITIVE_INFINITY : this.passedBytes + piece.length;
    for (; (this.ends[0] as number) <= this.passedBytes; this.ends.shift())
      this.dialogue.reply('request');
    return true;
  }
}
