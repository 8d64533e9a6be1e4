// gRPC's framing of a message, and its errors.

export const PREFIX_BYTES = 5;
export const MAX_MESSAGE_BYTES = 4 * 2 ** 20;

/** About how much memory a message takes once it is decoded. The fields of a large one are limited. */
export const decodedBytesOf = (length: number): number => length + 16 * Math.min(length, 2 ** 16);

/** Ends a call with this status. */
export class GrpcError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function framed(message: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(PREFIX_BYTES + message.length);
  bytes[0] = 0;
  bytes.writeUInt32BE(message.length, 1);
  bytes.set(message, PREFIX_BYTES);
  return bytes;
}
