// Usage: empty.js PORT. A gRPC handler that reads nothing and does nothing.
import { setFlagsFromString } from 'node:v8';
import { Server, ServerCredentials } from '@grpc/grpc-js';

// As in the service.
setFlagsFromString('--no-allocation-site-pretenuring');

const OK = Buffer.from('0801', 'hex');
const same = (bytes) => bytes;
const path = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';
const server = new Server({ 'grpc.enable_channelz': 0 });
server.addService(
  { ShouldRateLimit: { path, requestDeserialize: same, responseSerialize: same } },
  { ShouldRateLimit: (_, answer) => answer(null, OK) },
);
server.bindAsync(`127.0.0.1:${process.argv[2]}`, ServerCredentials.createInsecure(), () => {});
