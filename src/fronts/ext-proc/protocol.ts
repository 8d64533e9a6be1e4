// The messages of envoy.service.ext_proc.v3, as far as this front reads or writes them.

import protobuf from 'protobufjs';
import { GrpcStatus } from '../../core/grpc-status.ts';
import type { HeaderList } from '../../http/fields.ts';
import { GrpcError } from '../../transport/grpc/messages.ts';

export const PROCESS = '/envoy.service.ext_proc.v3.ExternalProcessor/Process';

// Only numbers and types travel, so the messages need none of Envoy's packages.
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Request {
    Headers requestHeaders = 2; Headers responseHeaders = 3; Body requestBody = 4; Body responseBody = 5;
    Headers requestTrailers = 6; Headers responseTrailers = 7; repeated Attributes attributes = 9; bool isObserving = 10; Setup setup = 11;
  }
  message Headers { HeaderMap map = 1; bool isLast = 3; }
  message HeaderMap { repeated Header headers = 1; }
  message Header { string key = 1; string value = 2; string rawValue = 3; }
  message Body { bytes body = 1; bool isLast = 2; }
  message Attributes { Struct struct = 2; }
  message Struct { repeated Attribute fields = 1; }
  message Attribute { string name = 1; Value value = 2; }
  message Value { string text = 3; }
  message Setup { int32 requestBody = 1; int32 responseBody = 2; bool sendsBodyEarly = 3; }

  message Response {
    Reply requestHeaders = 1; Reply responseHeaders = 2; Reply requestBody = 3; Reply responseBody = 4;
    Empty requestTrailers = 5; Empty responseTrailers = 6; Immediate immediate = 7; Mode mode = 9; Duration timeout = 10;
  }
  message Empty {}
  message Reply { Changes changes = 1; }
  message Changes { Mutation headers = 2; NewBody body = 3; }
  message Mutation { repeated Setting set = 1; repeated string remove = 2; }
  message Setting { NewHeader header = 1; int32 action = 3; }
  message NewHeader { string key = 1; bytes rawValue = 3; }
  message NewBody { oneof kind { bytes body = 1; } }
  message Immediate { Code status = 1; Mutation headers = 2; bytes body = 3; Code grpcStatus = 4; string details = 5; }
  message Code { int32 code = 1; }
  message Mode { int32 responseHeaders = 2; int32 requestBody = 3; int32 responseBody = 4; int32 requestTrailers = 5; int32 responseTrailers = 6; }
  message Duration { int32 seconds = 1; }
`);

const [REQUEST, RESPONSE] = [root.lookupType('Request'), root.lookupType('Response')];

export const [SEND, SKIP] = [1, 2];
export const [NONE, STREAMED, BUFFERED] = [0, 1, 2];
/** Modes above this have another protocol, in which the processor must send each body back. */
export const LAST_PLAIN_MODE = 3;
const OVERWRITE = 2;

export const PARTS = [
  'requestHeaders',
  'responseHeaders',
  'requestBody',
  'responseBody',
  'requestTrailers',
  'responseTrailers',
] as const;
/** The part of a request or of its response that a message has, and that its reply names. */
export type Part = (typeof PARTS)[number];

export interface HeadersMessage {
  readonly map: {
    readonly headers: readonly { key: string; value: string; rawValue: string }[];
  } | null;
  readonly isLast: boolean;
}

export interface BodyMessage {
  readonly body: Buffer;
  readonly isLast: boolean;
}

export interface ProcessingRequest
  extends Readonly<Record<Exclude<Part, `${string}Body`>, HeadersMessage | null>>,
    Readonly<Record<Extract<Part, `${string}Body`>, BodyMessage | null>> {
  readonly attributes: readonly {
    struct: { fields: { name: string; value: { text: string } | null }[] } | null;
  }[];
  readonly isObserving: boolean;
  /** Envoy sends this from version 1.34. */
  readonly setup: {
    readonly requestBody: number;
    readonly responseBody: number;
    readonly sendsBodyEarly: boolean;
  } | null;
}

/** Which further parts Envoy is to send. What is left out is not sent, but for the response's headers. */
export type Mode = Partial<Record<Exclude<Part, 'requestHeaders'>, number>>;

/** What to change in the part that is replied to. */
export interface Changes {
  readonly set?: HeaderList | undefined;
  readonly remove?: readonly string[] | undefined;
  readonly body?: Buffer | undefined;
}

/** Reads one character for each byte, as headers are kept. Slices of one string cost far less than a string from each. */
class Latin1Reader extends protobuf.BufferReader {
  private text: string | undefined = undefined;

  override string(): string {
    const length = this.uint32();
    this.skip(length);
    this.text ??= (this.buf as Buffer).toString('latin1');
    return this.text.slice(this.pos - length, this.pos);
  }
}

export function decodeRequest(bytes: Buffer): ProcessingRequest {
  try {
    return REQUEST.decode(new Latin1Reader(bytes)) as unknown as ProcessingRequest;
  } catch {
    throw new GrpcError(GrpcStatus.INVALID_ARGUMENT, 'the message is no ProcessingRequest');
  }
}

/** Names and values in turn, with one character for each byte. */
export function rawHeadersOf({ map }: HeadersMessage): string[] {
  const raw: string[] = [];
  for (const { key, value, rawValue } of map?.headers ?? []) raw.push(key, rawValue || value);
  return raw;
}

export function attributeOf({ attributes }: ProcessingRequest, wanted: string): string | undefined {
  for (const { struct } of attributes)
    for (const { name, value } of struct?.fields ?? []) if (name === wanted) return value?.text;
  return undefined;
}

function mutationOf(headers: HeaderList = [], remove: readonly string[] = []): object {
  const set: object[] = [];
  for (let i = 0; i < headers.length; i += 2)
    set.push({
      header: { key: headers[i], rawValue: Buffer.from(headers[i + 1] as string, 'latin1') },
      action: OVERWRITE,
    });
  return { set, remove };
}

export function encodeReply(
  part: Part,
  { set, remove, body }: Changes = {},
  mode?: Mode,
): Uint8Array {
  const changes = { headers: (set ?? remove) && mutationOf(set, remove), body: body && { body } };
  return RESPONSE.encode({ [part]: { changes }, mode }).finish();
}

/** An answer in place of the upstream's. `details` is for Envoy's access log. */
export function encodeImmediate(
  status: number,
  headers: HeaderList,
  body: string,
  grpcStatus?: number,
): Uint8Array {
  const immediate = {
    status: { code: status },
    headers: mutationOf(headers),
    body: Buffer.from(body, 'latin1'),
    grpcStatus: grpcStatus === undefined ? undefined : { code: grpcStatus },
    details: 'weirgate',
  };
  return RESPONSE.encode({ immediate }).finish();
}

export const encodeTimeout = (ms: number): Uint8Array =>
  RESPONSE.encode({ timeout: { seconds: Math.ceil(ms / 1000) } }).finish();
