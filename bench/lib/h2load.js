import assert from 'node:assert/strict';
import { OTHERS, output } from './processes.js';

/** The flags that send a file as a gRPC call's message. */
export const asGrpc = (file) => [
  '-d',
  file,
  '-H',
  'content-type: application/grpc',
  '-H',
  'te: trailers',
];

/** Gives how many requests were answered, all of which must have had a 2xx. */
export async function h2load(url, ...flags) {
  const report = await output(OTHERS, 'h2load', ...flags, url);
  assert.match(report, / 0 failed, 0 errored, 0 timeout/);
  return Number(/(\d+) succeeded/.exec(report)[1]);
}
