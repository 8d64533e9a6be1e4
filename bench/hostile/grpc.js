import { connect } from 'node:http2';
import { connect as connectTcp } from 'node:net';

const HEADERS = {
  ':method': 'POST',
  ':path': '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit',
  'content-type': 'application/grpc',
};

export const sessionTo = (port, localAddress) =>
  connect(`http://127.0.0.1:${port}`, {
    createConnection: () => connectTcp({ port, host: '127.0.0.1', localAddress, noDelay: true }),
  }).on('error', () => {});

/** Resolves to the call's gRPC status. Without a message, the call is left open. */
export function callOver(session, message, headers) {
  if (session.destroyed || session.closed) return Promise.resolve(undefined);
  const stream = session.request({ ...HEADERS, ...headers });
  let status;
  for (const event of ['response', 'trailers'])
    stream.on(event, (fields) => {
      status ??= fields['grpc-status'];
    });
  if (message) stream.end(message);
  return new Promise((resolve) =>
    stream
      .on('error', () => {})
      .on('close', () => resolve(status))
      .resume(),
  );
}
