// Usage: empty.js PORT. A gRPC handler that reads nothing and does nothing.
import { Server, ServerCredentials } from '@grpc/grpc-js';

const OK = Buffer.from('0801', 'hex');
const same = (bytes) => bytes;
const path = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';
const server = new Server();
server.addService(
  { ShouldRateLimit: { path, requestDeserialize: same, responseSerialize: same } },
  { ShouldRateLimit: (_, answer) => answer(null, OK) },
);
server.bindAsync(`127.0.0.1:${process.argv[2]}`, ServerCredentials.createInsecure(), () => {});
