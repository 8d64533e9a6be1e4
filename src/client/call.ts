type Input = Parameters<typeof fetch>[0];
type Body = RequestInit['body'];

const IDEMPOTENT = /^(GET|HEAD|OPTIONS|PUT|DELETE|TRACE|QUERY)$/i;

// Most calls go where the last one went, and need no URL parsed.
let last = { origin: '', prefix: '\0' };

/** The arguments of one call. They are copied, as fetch does, since the caller may change them. */
export class Call {
  readonly url: string;
  readonly signal: AbortSignal | undefined;
  /** Whether its body can be sent again. */
  readonly canRepeat: boolean;
  private readonly request: Request | undefined;
  private readonly init: RequestInit | undefined;
  private readonly requestBody: Promise<Blob> | undefined;

  constructor(input: Input, init: RequestInit | undefined) {
    if (isRequest(input) || isRequest(init)) {
      this.request = new Request(input, init);
      this.url = this.request.url;
      this.signal =
        (init?.signal === undefined ? (input as Request).signal : init.signal) ?? undefined;
      // A Request drops the options that it does not know.
      this.init = { ...init, headers: undefined, body: undefined };
      const hasBody = this.request.body !== null && !/^(GET|HEAD)$/.test(this.request.method);
      this.requestBody = hasBody ? takeBody(this.request) : undefined;
      this.canRepeat = !hasBody || this.requestBody !== undefined;
    } else {
      this.request = undefined;
      this.url = String(input);
      this.signal = init?.signal ?? undefined;
      this.init = init && copyOfInit(init);
      this.requestBody = undefined;
      this.canRepeat = !isStream(init?.body);
    }
  }

  get isIdempotent(): boolean {
    return IDEMPOTENT.test(this.request?.method ?? this.init?.method ?? 'GET');
  }

  get origin(): string {
    if (!this.url.startsWith(last.prefix)) {
      const base = (globalThis as { location?: { href: string } }).location?.href;
      const { origin } = new URL(this.url, base);
      last = { origin, prefix: `${origin}/` };
    }
    return last.origin;
  }

  withoutBody(): Request {
    const { method, headers } = this.request ?? this.init ?? {};
    return new Request(this.url, { method, headers });
  }

  send(send: typeof fetch): Promise<Response> {
    const { request, url, init, requestBody } = this;
    if (requestBody === undefined) return send(request ?? url, init);
    return requestBody.then((body) => send(request as Request, { ...init, body }));
  }

  /** Whether the fault is the network's. fetch rejects wrong arguments with a TypeError too. */
  isNetworkError(error: unknown): boolean {
    if (!(error instanceof TypeError) || this.signal?.aborted) return false;
    try {
      if (this.request === undefined) new Request(this.url, this.init);
      return true;
    } catch {
      return false;
    }
  }
}

/** Undefined for a body that is a stream, which only the rule against streams in no-cors reveals. */
function takeBody(request: Request): Promise<Blob> | undefined {
  try {
    const reading = new Request(request, { method: 'POST', mode: 'no-cors' }).blob();
    reading.catch(() => {});
    return reading;
  } catch {
    return undefined;
  }
}

function isRequest(value: unknown): value is Request {
  return typeof value === 'object' && value instanceof Request;
}

function isStream(body: Body): boolean {
  if (typeof body !== 'object' || body === null) return false;
  return body instanceof ReadableStream || Symbol.asyncIterator in body;
}

function copyOfInit(init: RequestInit): RequestInit {
  const copy = { ...init };
  const { headers, body } = init;
  if (headers) copy.headers = Symbol.iterator in headers ? new Headers(headers) : { ...headers };
  if (body && typeof body === 'object') copy.body = copyOfBody(body);
  return copy;
}

function copyOfBody(body: Body): Body {
  if (body instanceof URLSearchParams) return new URLSearchParams(body);
  if (body instanceof ArrayBuffer || ArrayBuffer.isView(body))
    return new Blob([body as ArrayBuffer]);
  if (!(body instanceof FormData)) return body;
  const copy = new FormData();
  for (const [name, value] of body) copy.append(name, value);
  return copy;
}
