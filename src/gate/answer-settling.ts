// Settles a request by the fields of its upstream's answer. What needs the body is for metering/.

import { type Fields, fieldValue, type ResponseHead } from '../http/fields.ts';
import { grpcStatusIn } from '../http/grpc.ts';
import type { AdmittedRequest } from './responder.ts';

const callStatusIn = ({ evaluation }: AdmittedRequest, fields: Fields): number =>
  evaluation.request.sent.isGrpc ? grpcStatusIn(fields) : 0;

export function settleByHead(exchange: AdmittedRequest, { status, fields }: ResponseHead): void {
  const { admission } = exchange;
  if (admission.awaitsAnswer)
    admission.settle((name) => fieldValue(fields, name), callStatusIn(exchange, fields) || status);
}

export function settleByTrailers(exchange: AdmittedRequest, trailers: Fields): void {
  exchange.admission.settleCosts(
    (name) => fieldValue(trailers, name),
    callStatusIn(exchange, trailers),
  );
}
