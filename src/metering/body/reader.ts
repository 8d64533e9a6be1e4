import { PassThrough, type Transform } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { FaultCode } from '../../core/observer.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import type { BodyFields, BodyNeeds } from '../../policy/body-fields.ts';
import { fieldValue } from '../../transport/http1/parser.ts';
import type { Exchange } from '../../transport/http1/server-request.ts';
import type { RequestBody } from '../../transport/request-body.ts';
import { decoderFor } from '../codings.ts';
import { BodyScanner } from './scanner.ts';
import { UnreadableBody } from './unreadable.ts';

const LEAST_TOTAL_BYTES = 256 * 2 ** 20;
// Text shrinks about tenfold. A body that grows by more than this is made to waste our time.
const MOST_EXPANSION = 100;
const FREE_EXPANSION_BYTES = 2 ** 20;
const DECODER_BYTES = 2 ** 18;

class Refused extends Error {
  constructor(readonly fault: FaultCode) {
    super(fault);
  }
}

interface Holding {
  sentBytes: number;
  /** All the memory that it may take, with its decoder's. */
  bytes: number;
  readonly decoder: Transform;
}

/** Reads the bodies that limits need, and keeps each for its upstream, within a bound on them all. */
export class BodyReader {
  private heldBytes = 0;
  private readonly arriving = new Set<Holding>();

  async read(
    exchange: Exchange,
    needs: BodyNeeds,
    maxBytes: number,
  ): Promise<BodyFields | FaultCode> {
    const { framing, rawHeaders } = exchange.head.fields;
    if (Number(framing) > maxBytes) return 'BODY_TOO_LARGE';
    const decoder = decoderFor(fieldValue(exchange.head.fields, 'content-encoding'));
    if (decoder === undefined) return 'BAD_BODY';
    const body = exchange.body as RequestBody;
    const holding = { sentBytes: 0, bytes: 0, decoder };
    const isCompressed = !(decoder instanceof PassThrough);
    try {
      const scanner = new BodyScanner(needs, valuesOfHeader(rawHeaders, 'content-type'));
      this.hold(exchange, holding, maxBytes, isCompressed ? scanner : undefined);
      if (isCompressed) this.weigh(holding, DECODER_BYTES, maxBytes);
      let decodedBytes = 0;
      for await (const piece of decoder) {
        decodedBytes += piece.length;
        const most = Math.min(
          maxBytes,
          Math.max(FREE_EXPANSION_BYTES, MOST_EXPANSION * holding.sentBytes),
        );
        if (decodedBytes > most) return 'BODY_TOO_LARGE';
        if (isCompressed) this.weigh(holding, piece.length, maxBytes);
        scanner.push(piece);
        // Other requests get their turns.
        if (piece.length >= 2 ** 14) await nextTurn();
      }
      await scanner.end();
      // Bytes after the end of the compressed data could be read as more of the body.
      return body.isComplete ? scanner.fields : 'BAD_BODY';
    } catch (error) {
      if (error instanceof Refused) return error.fault;
      if (error instanceof UnreadableBody || error === decoder.errored) return 'BAD_BODY';
      throw error;
    } finally {
      this.arriving.delete(holding);
      body.unpipe();
      decoder.destroy();
    }
  }

  private hold(
    exchange: Exchange,
    holding: Holding,
    maxBytes: number,
    ofCompressed: BodyScanner | undefined,
  ): void {
    const { decoder } = holding;
    const body = exchange.body as RequestBody;
    this.arriving.add(holding);
    exchange.onEnd(() => decoder.destroy(new Refused('BAD_BODY')));
    decoder.on('drain', () => decoder.destroyed || body.resume());
    body.keep(() => this.free(holding));
    body.pipe({
      take: (piece, isLast) => {
        if (decoder.destroyed) return false;
        holding.sentBytes += piece.length;
        if (holding.sentBytes > maxBytes) decoder.destroy(new Refused('BODY_TOO_LARGE'));
        this.weigh(holding, piece.length, maxBytes);
        if (decoder.destroyed) return false;
        ofCompressed?.pushCompressed(piece);
        const wantsMore = decoder.write(piece);
        if (isLast) decoder.end();
        return wantsMore;
      },
    });
  }

  /** The largest give way, so that a few huge uploads cannot shut out every login. */
  private weigh(holding: Holding, bytes: number, maxBytes: number): void {
    if (!this.arriving.has(holding)) return;
    holding.bytes += bytes;
    this.heldBytes += bytes;
    const totalBytes = Math.max(LEAST_TOTAL_BYTES, 2 * maxBytes);
    while (this.heldBytes > totalBytes && this.arriving.size > 0) {
      const largest = [...this.arriving].reduce((a, b) => (b.bytes > a.bytes ? b : a));
      this.arriving.delete(largest);
      this.free(largest);
      largest.decoder.destroy(new Refused('TOO_MANY_WAITING'));
    }
  }

  private free(holding: Holding): void {
    this.heldBytes -= holding.bytes;
    holding.bytes = 0;
  }
}
