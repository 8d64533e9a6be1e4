import type { HttpAnswer } from '../../http/answers.ts';
import type { ProxyName } from '../../policy/policy.ts';

export interface Dialect {
  /** The headers that tell of the original request. Without them, the call repeats that request. */
  readonly headers:
    | { readonly method: string; readonly uri: string; readonly host: string }
    | undefined;
  /** Restates an answer that does not admit, so that the proxy passes it on. */
  deny(answer: HttpAnswer): HttpAnswer;
}

const FORWARDED: Dialect = {
  headers: { method: 'x-forwarded-method', uri: 'x-forwarded-uri', host: 'x-forwarded-host' },
  deny: (answer) => answer,
};

/** Each reads its own headers alone: a client's pass through the proxy, and could pose as another's. */
export const DIALECTS: Record<ProxyName, Dialect> = {
  nginx: {
    headers: { method: 'x-original-method', uri: 'x-original-uri', host: 'host' },
    // auth_request makes a 500 of anything but 401 and 403, and drops the body.
    deny: ({ status, headers, body }) => ({
      status: status === 401 ? 401 : 403,
      headers: [...headers, 'x-weirgate-status', `${status}`, 'x-weirgate-body', body],
      body,
    }),
  },
  caddy: FORWARDED,
  traefik: FORWARDED,
  envoy: {
    headers: undefined,
    // Envoy takes a 5xx for a failure of the service, and may then let the request through.
    deny: (answer) => (answer.status === 503 ? { ...answer, status: 429 } : answer),
  },
};
