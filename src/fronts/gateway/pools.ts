import type { Socket } from 'node:net';
import { buildConnector, Pool } from 'undici';
import { MAX_HEADER_KIB } from '../../http/answers.ts';
import type { Upstream } from '../../policy/settings.ts';

const LONGEST_CONNECT_MS = 10_000;

/** Keep-alive connections to each upstream. Those to an unchanged upstream outlive a reload. */
export class Pools {
  private readonly bySignature = new Map<string, Pool>();
  private byUpstream = new WeakMap<Upstream, Pool>();

  get(upstream: Upstream): Pool {
    return this.byUpstream.get(upstream) ?? this.open(upstream);
  }

  /** Closes the pools of all other upstreams, once their requests have ended. */
  keepOnly(upstreams: readonly Upstream[]): void {
    const wanted = new Set(upstreams.map(signatureOf));
    this.byUpstream = new WeakMap();
    for (const [signature, pool] of this.bySignature) {
      if (wanted.has(signature)) continue;
      this.bySignature.delete(signature);
      pool.close(() => {});
    }
  }

  private open(upstream: Upstream): Pool {
    const signature = signatureOf(upstream);
    const pool = this.bySignature.get(signature) ?? createPool(upstream);
    this.bySignature.set(signature, pool);
    this.byUpstream.set(upstream, pool);
    return pool;
  }
}

function signatureOf({ url, timeoutMs, ca }: Upstream): string {
  return JSON.stringify([url.origin, timeoutMs, ca]);
}

function createPool({ url, timeoutMs, ca }: Upstream): Pool {
  const connect = buildConnector({ ca, timeout: Math.min(timeoutMs, LONGEST_CONNECT_MS) });
  return new Pool(url.origin, {
    // undici would check the certificate against the Host header, which is the caller's to choose.
    connect: ({ servername: _, ...options }, callback) =>
      connect(options, (...result) => {
        if (result[1]) keepReadingAfterWriteErrors(result[1]);
        callback(...result);
      }),
    headersTimeout: timeoutMs,
    // An event stream may be silent for as long as it likes.
    bodyTimeout: 0,
    maxHeaderSize: MAX_HEADER_KIB * 1024,
  });
}

/**
 * An upstream that refuses an upload may answer and close while we still write. The write's error
 * would destroy the socket with that answer unread, so the end is left for reading to find.
 */
function keepReadingAfterWriteErrors(socket: Socket): void {
  const { _write, _writev } = socket;
  socket._write = (chunk, encoding, done) => _write.call(socket, chunk, encoding, () => done());
  socket._writev = (chunks, done) => _writev?.call(socket, chunks, () => done());
}
