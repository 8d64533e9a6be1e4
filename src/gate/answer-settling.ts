// Settles a request by the fields of its upstream's answer. What needs the body is for metering/.

import { amongHttpStatuses, GrpcStatus } from '../core/grpc-status.ts';
import { type Fields, fieldValue, type ResponseHead } from '../http/fields.ts';
import { grpcStatusIn, grpcTimeoutIn } from '../http/grpc.ts';
import type { AdmittedRequest } from './responder.ts';

/** Refunds nothing, and says nothing of the upstream's load. */
const NO_STATUS = 0;
const SUCCESSES = [200, amongHttpStatuses(GrpcStatus.OK)];
const TIMEOUTS = [504, amongHttpStatuses(GrpcStatus.DEADLINE_EXCEEDED)];

/** A call that fails by a deadline which its caller chose has been left by that caller. Services word that in many ways. */
function statusOf(
  { evaluation }: AdmittedRequest,
  fields: Fields,
  httpStatus: number,
  isExpired: boolean,
): number {
  const { isGrpc, rawHeaders } = evaluation.request.sent;
  if (!isGrpc) return httpStatus;
  const status = grpcStatusIn(fields) || httpStatus;
  const isCallersDoing = isExpired
    ? !SUCCESSES.includes(status)
    : TIMEOUTS.includes(status) && grpcTimeoutIn(rawHeaders) !== undefined;
  return isCallersDoing ? NO_STATUS : status;
}

/** `isExpired` is for a front that knows a gRPC call's deadline to have passed. */
export function settleByHead(
  exchange: AdmittedRequest,
  { status, fields }: ResponseHead,
  isExpired = false,
): void {
  const { admission } = exchange;
  if (admission.awaitsAnswer)
    admission.settle(
      (name) => fieldValue(fields, name),
      statusOf(exchange, fields, status, isExpired),
    );
}

export function settleByTrailers(
  exchange: AdmittedRequest,
  trailers: Fields,
  isExpired = false,
): void {
  exchange.admission.settleCosts(
    (name) => fieldValue(trailers, name),
    statusOf(exchange, trailers, NO_STATUS, isExpired),
  );
}
