// This folder finds what limits need in the bodies of requests and responses: the fields that they
// match or count by, the real cost of a call, and a language model's tokens.

import { performance } from 'node:perf_hooks';
import type { Transform } from 'node:stream';
import type { Claim } from '../../core/budget.ts';
import type { FaultCode } from '../../core/observer.ts';
import { fieldValue } from '../../http/fields.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import type { BodyFields, BodyNeeds } from '../../policy/body-fields.ts';
import { methodsInForm } from '../../policy/overrides.ts';
import type { Budgets } from '../../transport/budgets.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { NO_BYTES, RequestBody } from '../../transport/request-body.ts';
import { decoderFor, isIdentity } from '../codings.ts';
import { askingForUsage } from '../llm/ask-for-usage.ts';
import type { DecoderPool } from './decoder-pool.ts';
import { BodyScanner } from './scanner.ts';
import { UnreadableBody } from './unreadable.ts';

// Text shrinks about tenfold. A body that grows by more than this is made to waste our time.
const MOST_EXPANSION = 100;
const FREE_EXPANSION_BYTES = 2 ** 20;
/** How much of a form is held to look for its `_method`. The rest is read as it passes. */
export const LOOK_AHEAD_BYTES = 2 ** 16;
// The most that is scanned in one step. The densest input of this size takes about 2 ms.
const STEP_BYTES = 2 ** 12;
// Plain text is scanned far quicker, so one turn takes as many steps as fit in this time.
const TURN_MS = 0.25;
// A whole body of this size is no more work than the rest of a request, so it waits for no turn.
const LIGHT_BODY_BYTES = 2 ** 10;

type Listener = (body: BodyFields | FaultCode, isFinal: boolean) => Promise<boolean>;

export interface ReaderOptions {
  readonly needs: BodyNeeds;
  readonly maxBytes: number;
  readonly client: string;
  readonly budgets: Budgets;
  readonly decoders: DecoderPool;
}

/** Reads one request's body for its limits, and passes the same bytes on in `output`. */
export class BodyReader {
  readonly output = new RequestBody(() => this.onOutputChange());
  /** A compressed call to a language model, decoded, in case it must be rewritten. */
  private decoded: Buffer[] | undefined = undefined;
  /** The body as it was sent, while an upstream may yet refuse its rewritten form. */
  private original: readonly Buffer[] | undefined = undefined;
  private readonly input: RequestBody;
  private readonly claim: Claim;
  /** What has come from the input, and is not yet in the output. */
  private piece: Buffer | undefined = undefined;
  private isLastPiece = false;
  private sentBytes = 0;
  private decodedBytes = 0;
  private isReading = true;
  /** Set while it reads. */
  private scanner: BodyScanner | undefined = undefined;
  private failure: UnreadableBody | undefined = undefined;
  private decoding: AbortController | undefined = undefined;
  private wake: (() => void) | undefined = undefined;

  constructor(
    private readonly incoming: Pick<Incoming, 'body' | 'fields' | 'evict'>,
    private readonly options: ReaderOptions,
  ) {
    this.input = incoming.body as RequestBody;
    this.claim = options.budgets.bytes.claim(options.client, () => this.evict());
  }

  async run(listener: Listener): Promise<void> {
    let result: BodyFields | FaultCode | undefined;
    try {
      result = await this.read(listener);
    } catch (error) {
      if (!(error instanceof UnreadableBody)) throw error;
      result = error.fault;
    }
    this.isReading = false;
    this.scanner = undefined;
    this.updateClaim();
    if (result !== undefined && (await listener(result, true))) await this.passRest();
  }

  /** Rewrites a whole JSON body to ask for its stream's usage. Gives its new length, if it could. */
  async askForUsage(): Promise<number | undefined> {
    const { budgets, client } = this.options;
    const body = [...(this.decoded ?? this.output.pieces)];
    const edited = await askingForUsage(body, (step) => {
      this.throwIfStopped();
      return budgets.time.run(client, step);
    }).catch((error) => (error === this.failure ? undefined : Promise.reject(error)));
    if (edited === undefined || this.failure) return undefined;
    this.decoded = undefined;
    this.original = [...this.output.pieces];
    this.output.replaceWith(edited);
    return this.output.waitingBytes;
  }

  /** Ends the keeping of the body as it was sent. With `isWanted`, that becomes the output again, if it is still there. */
  dropRewrite(isWanted: boolean): boolean {
    const { original } = this;
    this.original = undefined;
    if (isWanted && original) {
      this.output.unpipe();
      this.output.replaceWith(original);
    }
    this.updateClaim();
    return isWanted && original !== undefined;
  }

  interrupt(): void {
    this.stop('BAD_BODY');
  }

  close(): void {
    this.interrupt();
    this.drop();
  }

  /** Undefined if the listener has stopped the request. */
  private async read(listener: Listener): Promise<BodyFields | undefined> {
    const { needs, maxBytes } = this.options;
    const { fields } = this.incoming;
    const scanner = new BodyScanner(needs, valuesOfHeader(fields.rawHeaders, 'content-type'));
    this.scanner = scanner;
    const coding = fieldValue(fields, 'content-encoding');
    if (isIdentity(coding) && needs.readsOnlyMethod) return this.watchMethod(scanner, listener);
    if (Number(fields.framing) > maxBytes) throw new UnreadableBody('BODY_TOO_LARGE');
    if (isIdentity(coding)) {
      await this.holdWhole(scanner);
    } else {
      const makeDecoder = decoderFor(coding);
      if (makeDecoder === undefined || scanner.isMultipart) throw new UnreadableBody();
      // A decoder is made only for a body that is whole, so no caller can keep one waiting.
      await this.holdWhole(undefined);
      this.decoding = new AbortController();
      const { client, decoders } = this.options;
      this.throwIfStopped();
      await decoders.run(client, this.decoding.signal, () => this.decode(makeDecoder(), scanner));
    }
    await scanner.end();
    return scanner.fields;
  }

  private async holdWhole(scanner: BodyScanner | undefined): Promise<void> {
    do {
      const piece = await this.nextPiece();
      if (this.sentBytes > this.options.maxBytes) throw new UnreadableBody('BODY_TOO_LARGE');
      if (scanner) await this.scan(piece, scanner);
      this.passPiece();
    } while (!this.output.isComplete);
  }

  private async decode(decoder: Transform, scanner: BodyScanner): Promise<void> {
    const { maxBytes, needs } = this.options;
    const most = Math.min(
      maxBytes,
      Math.max(FREE_EXPANSION_BYTES, MOST_EXPANSION * this.sentBytes),
    );
    for (const piece of this.output.pieces) decoder.write(piece);
    this.decoded = needs.estimatesTokens ? [] : undefined;
    try {
      for await (const piece of decoder.end()) {
        this.decodedBytes += piece.length;
        if (this.decodedBytes > most) throw new UnreadableBody('BODY_TOO_LARGE');
        this.decoded?.push(piece);
        this.updateClaim();
        await this.scan(piece, scanner);
      }
    } catch (error) {
      throw error === decoder.errored && 'errno' in (error as Error) ? new UnreadableBody() : error;
    }
    // Bytes after the end of the compressed data could be read as more of the body.
    const { bytesWritten } = decoder as Transform & { bytesWritten: number };
    if (bytesWritten < this.sentBytes) throw new UnreadableBody();
  }

  /**
   * Reads a form only for its `_method`, so it need not hold it. The listener hears once the
   * look-ahead is full, and again before any piece that names a further method is passed on.
   */
  private async watchMethod(
    scanner: BodyScanner,
    listener: Listener,
  ): Promise<BodyFields | undefined> {
    let methodsTold = -1;
    try {
      for (await this.scan(await this.nextPiece(), scanner); !this.isLastPiece; ) {
        const methods = methodsInForm(scanner.fields).length;
        if (this.sentBytes >= LOOK_AHEAD_BYTES && methods !== methodsTold) {
          methodsTold = methods;
          if (!(await listener(scanner.fields, false))) return undefined;
        }
        this.passPiece();
        await this.untilOutputHasRoom();
        await this.scan(await this.nextPiece(), scanner);
      }
    } catch (error) {
      // An upload that was given up is never whole, so it cannot be taken for another method.
      if (error === this.failure && this.failure?.fault === 'BAD_BODY') return scanner.fields;
      throw error;
    }
    await scanner.end();
    return scanner.fields;
  }

  /** Passes on what is left of the body without reading it. */
  private async passRest(): Promise<void> {
    try {
      for (this.passPiece(); !this.output.isComplete; this.passPiece()) {
        await this.untilOutputHasRoom();
        await this.nextPiece();
      }
    } catch (error) {
      if (error !== this.failure) throw error;
    }
  }

  private async scan(piece: Buffer, scanner: BodyScanner): Promise<void> {
    const { budgets, client } = this.options;
    if (this.sentBytes + this.decodedBytes <= LIGHT_BODY_BYTES) return scanner.push(piece);
    let at = 0;
    const takeTurn = (): void => {
      const end = performance.now() + TURN_MS;
      while (at < piece.length && !this.failure) {
        scanner.push(piece.subarray(at, at + STEP_BYTES));
        at += STEP_BYTES;
        if (performance.now() > end) return;
      }
    };
    while (at < piece.length) {
      const waiting = budgets.time.run(client, takeTurn);
      if (waiting) await waiting;
      this.throwIfStopped();
    }
  }

  private async nextPiece(): Promise<Buffer> {
    this.throwIfStopped();
    this.input.pipe({
      take: (piece, isLast) => {
        if (piece.length === 0 && !isLast) return true;
        this.input.unpipe();
        [this.piece, this.isLastPiece] = [piece, isLast];
        this.sentBytes += piece.length;
        this.wake?.();
        return false;
      },
    });
    while (this.piece === undefined) await this.nextChange();
    const { piece } = this;
    this.updateClaim();
    this.throwIfStopped();
    return piece;
  }

  private passPiece(): void {
    const { piece } = this;
    if (piece === undefined) return;
    this.piece = undefined;
    this.output.add(piece, this.isLastPiece);
    this.updateClaim();
  }

  private async untilOutputHasRoom(): Promise<void> {
    while (this.output.waitingBytes >= LOOK_AHEAD_BYTES) await this.nextChange();
  }

  private async nextChange(): Promise<void> {
    this.throwIfStopped();
    await new Promise<void>((resolve) => {
      this.wake = resolve;
    });
    this.throwIfStopped();
  }

  private onOutputChange(): void {
    // Once the body is on its way upstream, it will not be rewritten.
    this.decoded = undefined;
    this.updateClaim();
    this.wake?.();
  }

  private updateClaim(): void {
    const { piece = NO_BYTES, output, decoded, decodedBytes, scanner } = this;
    // A rewritten body shares its bytes with the original, unless that was compressed.
    const sent = Math.max(output.heldBytes, this.original ? this.sentBytes : 0);
    const body = piece.length + sent + (decoded ? decodedBytes : 0);
    this.claim.resize(body + (scanner?.heldBytes ?? 0));
  }

  /** The budget has run out, and this client holds the most of it. */
  private evict(): void {
    const isOnlyKept = this.original !== undefined && this.output.heldBytes === 0;
    if (isOnlyKept) {
      this.original = undefined;
      return;
    }
    this.stop('TOO_MANY_WAITING');
    this.drop();
    if (!this.isReading) this.incoming.evict();
  }

  private stop(fault: FaultCode): void {
    this.failure ??= new UnreadableBody(fault);
    this.decoding?.abort(this.failure);
    this.wake?.();
  }

  private throwIfStopped(): void {
    if (this.failure) throw this.failure;
  }

  private drop(): void {
    this.claim.release();
    this.output.unpipe();
    this.output.replaceWith([]);
    this.output.isComplete = false;
    this.piece = undefined;
    this.decoded = undefined;
    this.original = undefined;
  }
}
