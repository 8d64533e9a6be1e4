import { mayStartCall, TELLING_BYTES } from '../../http/grpc.ts';
import { NO_BYTES } from '../request-body.ts';

/** Checks the first bytes of a request that claims to be a gRPC call, since no limit reads such a body. */
export class CallOpening {
  private bytes = NO_BYTES;

  /** Takes each piece of the body, and gives false if it cannot be gRPC. */
  accepts(piece: Uint8Array): boolean {
    if (this.bytes.length >= TELLING_BYTES) return true;
    this.bytes = Buffer.concat([this.bytes, piece.subarray(0, TELLING_BYTES)]);
    return mayStartCall(this.bytes);
  }
}
