/** A request's headers, as they were sent. */
export abstract class HeaderReader {
  /** Names and values in turn. */
  abstract get rawHeaders(): readonly string[];

  /** Each value of the header whose lower-case name is given. */
  headers(name: string): string[] {
    return valuesOfHeader(this.rawHeaders, name);
  }

  /** Also those of names such as `X_Tenant`, which CGI and its heirs read as `X-Tenant`. */
  headersInAnySpelling(name: string): string[] {
    const { rawHeaders } = this;
    const values: string[] = [];
    for (let i = 0; i < rawHeaders.length; i += 2) {
      const sent = rawHeaders[i] as string;
      if (sent.length !== name.length) continue;
      if (sent.toLowerCase() === name || hyphenated(sent) === hyphenated(name)) {
        values.push(rawHeaders[i + 1] as string);
      }
    }
    return values;
  }

  /** Whether Connection names this header, so that a proxy drops it before the upstream. */
  isForThisHop(name: string): boolean {
    return this.headers('connection').some((sent) => {
      const list = sent.toLowerCase();
      return list.includes(name) && list.split(/[\s,]+/).includes(name);
    });
  }
}

export const hyphenated = (name: string): string => name.toLowerCase().replace(/[_.]/g, '-');

export function valuesOfHeader(rawHeaders: readonly string[], name: string): string[] {
  const values: string[] = [];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const sent = rawHeaders[i] as string;
    if (sent.length === name.length && sent.toLowerCase() === name) {
      values.push(rawHeaders[i + 1] as string);
    }
  }
  return values;
}

/** These describe one connection and its framing, so a proxy never passes them on. */
export const HOP_BY_HOP: ReadonlySet<string> = new Set([
  'connection',
  'content-length',
  'keep-alive',
  'proxy-connection',
  'proxy-authenticate',
  'proxy-authorization',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

export function parseHeaderName(text: string): string {
  const name = text.trim().toLowerCase();
  const [start = ''] = /^[\w!#$%&'*+.^`|~-]*/.exec(text.trim()) ?? [];
  if (start !== '' && start.length === name.length) return name;
  // The rest may be the header's value, and so a secret.
  throw new RangeError(`"${start.slice(0, 24)}…" is not a header name`);
}
