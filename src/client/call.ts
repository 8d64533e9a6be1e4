type Input = Parameters<typeof fetch>[0];
type Body = RequestInit['body'];

const IDEMPOTENT = /^(GET|HEAD|OPTIONS|PUT|DELETE|TRACE|QUERY)$/i;
// Faults that Node reports as it does a network's, and that would only happen again.
const LASTING = /CERT|INVALID|MISMATCH|NOT_SUPPORTED|UNABLE_TO_VERIFY/;
const STANDARD_MEMBERS =
  `body cache credentials dispatcher duplex headers integrity keepalive method
  mode priority redirect referrer referrerPolicy signal`.split(/\s+/) as (keyof RequestInit)[];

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
  private knownEndpoint: string | undefined = undefined;

  constructor(input: Input, given: RequestInit | undefined) {
    const init = given && copyOfInit(given);
    if (isRequest(input)) {
      const request = new (classOf(input))(input, init);
      const { url, method, referrer, referrerPolicy } = request;
      const hasBody = request.body !== null && !/^(GET|HEAD)$/.test(method);
      this.request = request;
      this.url = url;
      this.signal = (init?.signal === undefined ? input.signal : init.signal) ?? undefined;
      // The copy's own signal follows the caller's only until the copy is collected.
      const kept = { signal: this.signal, referrer, referrerPolicy };
      this.init = { ...init, ...kept, headers: undefined, body: undefined };
      this.requestBody = hasBody ? takeBody(request) : undefined;
      this.canRepeat = !hasBody || this.requestBody !== undefined;
    } else {
      this.request = undefined;
      this.url = String(input);
      this.signal = init?.signal ?? undefined;
      this.init = init;
      this.requestBody = undefined;
      this.canRepeat = !isStream(init?.body);
    }
  }

  get isIdempotent(): boolean {
    return IDEMPOTENT.test(this.method);
  }

  /** Its path, with its method as one more segment. */
  get endpoint(): string {
    this.knownEndpoint ??= `${parse(this.url).pathname}/${this.method.toUpperCase()}`;
    return this.knownEndpoint;
  }

  private get method(): string {
    return this.request?.method ?? this.init?.method ?? 'GET';
  }

  get origin(): string {
    if (!this.url.startsWith(last.prefix)) {
      const { origin } = parse(this.url);
      last = { origin, prefix: `${origin}/` };
    }
    return last.origin;
  }

  /** Whether a redirect has led to another origin, whose limits are not this one's. */
  strayed(response: Response): boolean {
    return response.redirected && !response.url.startsWith(`${this.origin}/`);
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

  /** Whether the fault is the network's. fetch has the same TypeError for many others. */
  isNetworkError(error: unknown): boolean {
    if (!(error instanceof TypeError) || this.signal?.aborted) return false;
    // Browsers give no cause.
    const { code } = (error.cause ?? { code: 'unknown' }) as { code?: unknown };
    if (typeof code !== 'string' || LASTING.test(code) || !/^https?:/.test(this.origin))
      return false;
    try {
      if (this.request === undefined) new Request(this.url, this.init);
      return true;
    } catch {
      return false;
    }
  }
}

const parse = (url: string): URL =>
  new URL(url, (globalThis as { location?: { href: string } }).location?.href);

// A fetch that was passed in may have classes of its own.
function isRequest(value: unknown): value is Request {
  return typeof value === 'object' && Object.prototype.toString.call(value) === '[object Request]';
}

/** Not a subclass, whose constructor may take other arguments. */
const classOf = (request: Request): typeof Request =>
  request instanceof Request ? Request : ((request as object).constructor as typeof Request);

/** Undefined for a body that is a stream, which only the rule against streams in no-cors reveals. */
function takeBody(request: Request): Promise<Blob> | undefined {
  try {
    const reading = new (classOf(request))(request, { method: 'POST', mode: 'no-cors' }).blob();
    reading.catch(() => {});
    return reading;
  } catch {
    return undefined;
  }
}

function isStream(body: Body): boolean {
  if (typeof body !== 'object' || body === null) return false;
  return body instanceof ReadableStream || Symbol.asyncIterator in body;
}

function copyOfInit(init: RequestInit): RequestInit {
  const copy = { ...init };
  if (Object.getPrototypeOf(init) !== Object.prototype) {
    const members = STANDARD_MEMBERS.filter((name) => init[name] !== undefined);
    Object.assign(copy, Object.fromEntries(members.map((name) => [name, init[name]])));
  }
  const { headers, body } = copy;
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
