import { type Address, parseAddress } from '../../http/address.ts';
import type { Identity } from '../../policy/directory.ts';
import type { BodySource } from './body-sources.ts';
import { webBody } from './body-sources.ts';
import { lastingHeaders } from './lifetime.ts';
import type { AppRequest } from './questions.ts';

/** A fetch-style request. Each thing is worked out only if a limit asks for it. */
export class WebRequest<Native> implements AppRequest<Native> {
  answers: readonly unknown[] | undefined = undefined;
  isSkipped = false;
  vouched: Identity | undefined = undefined;
  hasBody: boolean | undefined = undefined;
  private knownUrl: URL | undefined = undefined;
  private knownHeaders: string[] | undefined = undefined;

  constructor(
    private readonly request: Request,
    readonly native: Native,
    private readonly address: () => string | null | undefined,
    private readonly bodyOf?: (native: Native) => BodySource,
  ) {}

  get body(): BodySource {
    return this.bodyOf?.(this.native) ?? webBody(this.request);
  }

  get method(): string {
    return this.request.method;
  }

  get target(): string {
    return this.url.pathname + this.url.search;
  }

  get authority(): string {
    return this.request.headers.get('host') ?? this.url.host;
  }

  get forwardedFor(): string | undefined {
    return this.request.headers.get('x-forwarded-for') ?? undefined;
  }

  get rawHeaders(): string[] {
    this.knownHeaders ??= [...this.request.headers].flat();
    return this.knownHeaders;
  }

  get likeness(): unknown[] | undefined {
    const { headers, method, url } = this.request;
    // A client sends at least one of these, and `new Request` adds neither.
    if (!headers.has('host') && !headers.has('user-agent')) return undefined;
    return [method, url, lastingHeaders(this.rawHeaders)];
  }

  get lacksPeer(): boolean {
    return parseAddress(this.address() ?? '') === undefined;
  }

  get peer(): Address {
    const peer = parseAddress(this.address() ?? '');
    if (peer) return peer;
    throw new Error(
      "weirgate cannot tell the caller's address here: give the option address, or a key",
    );
  }

  private get url(): URL {
    this.knownUrl ??= new URL(this.request.url);
    return this.knownUrl;
  }
}
