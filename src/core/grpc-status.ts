// gRPC's statuses, which stand beside those of HTTP wherever an answer is judged.

/** In the order of their numbers. */
export const GRPC_STATUSES = [
  'OK',
  'CANCELLED',
  'UNKNOWN',
  'INVALID_ARGUMENT',
  'DEADLINE_EXCEEDED',
  'NOT_FOUND',
  'ALREADY_EXISTS',
  'PERMISSION_DENIED',
  'RESOURCE_EXHAUSTED',
  'FAILED_PRECONDITION',
  'ABORTED',
  'OUT_OF_RANGE',
  'UNIMPLEMENTED',
  'INTERNAL',
  'UNAVAILABLE',
  'DATA_LOSS',
  'UNAUTHENTICATED',
] as const;

export type GrpcStatusName = (typeof GRPC_STATUSES)[number];

export const GrpcStatus = Object.fromEntries(
  GRPC_STATUSES.map((name, code) => [name, code]),
) as Record<GrpcStatusName, number>;

/** A status of gRPC where it stands among those of HTTP, as in `refundOn`. */
export const amongHttpStatuses = (code: number): number => 1000 + code;

/** gRPC-Web has a type that starts the same way, and is ordinary HTTP. */
export const isGrpcType = (contentType: unknown): boolean =>
  typeof contentType === 'string' && /^application\/grpc($|[+;])/i.test(contentType);
