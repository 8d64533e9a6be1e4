import type { ProxyName } from '../../config/config.ts';
import type { HttpAnswer } from '../../http/answers.ts';

/** What a proxy says of the request that it asks about. */
export interface Original {
  readonly method: string | undefined;
  readonly uri: string | undefined;
  readonly host: string | undefined;
}

export interface Dialect {
  /** Reads it from the call's headers. Without this, the call repeats that request. */
  readonly original: ((header: (name: string) => string | undefined) => Original) | undefined;
  /** Restates an answer that does not admit, so that the proxy passes it on. */
  deny(answer: HttpAnswer): HttpAnswer;
}

const FORWARDED: Dialect = {
  original: (header) => ({
    method: header('x-forwarded-method'),
    uri: header('x-forwarded-uri'),
    host: header('x-forwarded-host')?.split(',').at(-1)?.trim(),
  }),
  deny: (answer) => answer,
};

/** auth_request makes a 500 of anything but 401 and 403, and drops the body. */
const denyToNginx: Dialect['deny'] = ({ status, headers, body }) => ({
  status: status === 401 ? 401 : 403,
  headers: [...headers, 'x-weirgate-status', `${status}`, 'x-weirgate-body', body],
  body,
});

/** Each reads its own headers alone: a client's pass through the proxy, and could pose as another's. */
export const DIALECTS: Record<ProxyName, Dialect> = {
  nginx: {
    original: (header) => ({
      method: header('x-original-method'),
      uri: header('x-original-uri'),
      host: header('host'),
    }),
    deny: denyToNginx,
  },
  'ingress-nginx': {
    original(header) {
      // The caller's Host is pasted in, and a `?` or `#` there must not hide the path.
      const [, host, uri] =
        /^https?:\/\/([^/]*)(\/.*)$/s.exec(header('x-original-url') ?? '') ?? [];
      return { method: header('x-original-method'), uri, host };
    },
    deny: denyToNginx,
  },
  caddy: FORWARDED,
  traefik: FORWARDED,
  envoy: {
    original: undefined,
    // Envoy takes a 5xx for a failure of the service, and may then let the request through.
    deny: (answer) => (answer.status === 503 ? { ...answer, status: 429 } : answer),
  },
};
