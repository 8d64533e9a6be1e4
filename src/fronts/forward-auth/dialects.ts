import type { ProxyName } from '../../config/config.ts';
import type { HttpAnswer } from '../../http/answers.ts';

/** What a proxy says of the request that it asks about. */
export interface Original {
  readonly method: string | undefined;
  readonly uri: string | undefined;
  readonly host: string | undefined;
}

type HeaderOf = (name: string) => string | undefined;

export interface Dialect {
  /** Reads it from the call's headers. Without this, the call repeats that request. */
  readonly original: ((header: HeaderOf) => Original) | undefined;
  /**
   * Restates an answer that does not admit, so that the proxy passes it on. That of `quotaPath` is
   * a 200, which must never reach the proxy as one: the request would go through, uncharged.
   */
  deny(answer: HttpAnswer): HttpAnswer;
  /** Set for a proxy that cannot restore a status, and so routes `quotaPath` here as to any service. */
  readonly routesQuotaPath?: boolean;
}

/** The real status goes in a header, from which a recipe restores it. */
const restated = (answer: HttpAnswer, status: number, ...more: string[]): HttpAnswer => ({
  status,
  headers: [...answer.headers, 'x-weirgate-status', `${answer.status}`, ...more],
  body: answer.body,
});

const ORIGINAL: Dialect['original'] = (header) => ({
  method: header('x-original-method'),
  uri: header('x-original-uri'),
  host: header('host'),
});

const FORWARDED: Dialect = {
  original: (header) => ({
    method: header('x-forwarded-method'),
    uri: header('x-forwarded-uri'),
    host: header('x-forwarded-host')?.split(',').at(-1)?.trim(),
  }),
  deny: (answer) => (answer.status === 200 ? restated(answer, 403) : answer),
};

/** auth_request makes a 500 of anything but 401 and 403, and drops the body. */
const denyToNginx: Dialect['deny'] = (answer) =>
  restated(answer, answer.status === 401 ? 401 : 403, 'x-weirgate-body', answer.body);

/** Envoy admits on 200 alone. It takes a 5xx for a failure of the service, and may then let the request through. */
const STATUSES_FOR_ENVOY: Record<number, number> = { 200: 203, 503: 429 };

/** For a call that is the caller's own request, and no question about one. */
export const ROUTED: Dialect = { original: undefined, deny: (answer) => answer };

/** Each reads its own headers alone: a client's pass through the proxy, and could pose as another's. */
export const DIALECTS: Record<ProxyName, Dialect> = {
  nginx: { original: ORIGINAL, deny: denyToNginx },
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
  traefik: { ...FORWARDED, routesQuotaPath: true },
  envoy: {
    original: undefined,
    deny: (answer) => ({ ...answer, status: STATUSES_FOR_ENVOY[answer.status] ?? answer.status }),
  },
  haproxy: {
    original: ORIGINAL,
    deny: (answer) => restated(answer, answer.status === 200 ? 403 : answer.status),
  },
};
