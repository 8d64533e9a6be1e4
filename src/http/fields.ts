// The head of a message, in terms that hold for any version of HTTP.

/** Names in lower case and values, in turn. */
export type HeaderList = string[];

export const headersNamed = (headers: HeaderList, isKept: (name: string) => boolean): HeaderList =>
  headers.filter((_, i) => isKept(headers[i - (i % 2)] as string));

/** The headers or trailers of a message that has arrived. */
export interface Fields {
  /** Names and values in turn, as they were sent. */
  readonly rawHeaders: string[];
  /** The names alone, in lower case. */
  readonly names: string[];
  /** The length of the body, or `chunked` for one of unknown length. Undefined if neither is stated. */
  readonly framing: number | 'chunked' | undefined;
  /** The words of its Connection header, in lower case. */
  readonly connection: readonly string[];
}

export interface ResponseHead {
  readonly status: number;
  readonly reason: string;
  readonly fields: Fields;
}

/** Every line of one header as a single value, by its lower-case name. */
export function fieldValue({ names, rawHeaders }: Fields, name: string): string | undefined {
  let value: string | undefined;
  for (let i = names.indexOf(name); i !== -1; i = names.indexOf(name, i + 1)) {
    const line = rawHeaders[2 * i + 1] as string;
    value = value === undefined ? line : `${value}, ${line}`;
  }
  return value;
}

export const isEventStreamType = (contentType = ''): boolean =>
  /^text\/event-stream/i.test(contentType);

export const isEventStream = (fields: Fields): boolean =>
  isEventStreamType(fieldValue(fields, 'content-type'));

export function mayHaveBody(method: string, status: number): boolean {
  return method !== 'HEAD' && status >= 200 && status !== 204 && status !== 304;
}
