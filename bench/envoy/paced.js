// Usage: paced.js URL REQUEST_FILE PER_SECOND. Sends calls evenly, whether or not earlier ones have
// been answered, and prints the p99. h2load can only send a burst every 10 ms.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';

const [url, body, perSecond] = [
  new URL(process.argv[2]),
  readFileSync(process.argv[3]),
  Number(process.argv[4]),
];
const [WARM_UP_MS, TOTAL_MS] = [2000, 5000];
const headers = {
  ':method': 'POST',
  ':path': url.pathname,
  'content-type': 'application/grpc',
  te: 'trailers',
  'grpc-timeout': '1S',
};
const session = connect(url.origin);
const latencies = [];
const start = performance.now();

for (let sent = 0; performance.now() - start < TOTAL_MS; await sleep(1)) {
  for (; sent < ((performance.now() - start) * perSecond) / 1000; sent++) {
    const began = performance.now();
    const stream = session.request(headers).end(body);
    // The overall code is OK.
    stream.once('data', (bytes) => assert.equal(bytes.readUInt16BE(5), 0x0801));
    stream.once('trailers', (trailers) => {
      assert.equal(trailers['grpc-status'], '0');
      if (began - start > WARM_UP_MS) latencies.push(performance.now() - began);
    });
  }
}
await new Promise((resolve) => session.close(resolve));
assert.ok(latencies.length > (0.99 * perSecond * (TOTAL_MS - WARM_UP_MS)) / 1000);
console.log(
  JSON.stringify({ p99: Float64Array.from(latencies).sort()[Math.floor(latencies.length * 0.99)] }),
);
