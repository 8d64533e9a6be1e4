import protobuf from 'protobufjs';
import { GrpcStatus } from '../../core/grpc-status.ts';
import { GrpcError } from '../../transport/grpc/messages.ts';
import {
  isJsonObject,
  type Json,
  type JsonObject,
  MAX_FIELDS,
  type RateLimitRequest,
  type RateLimitResponse,
} from './messages.ts';

// Only numbers and types travel, so the messages need none of Envoy's packages. Enums are numbers.
export const { root: PROTOCOL } = protobuf.parse(
  `
  syntax = "proto3";
  message Request { string domain = 1; repeated Descriptor descriptors = 2; uint32 hitsAddend = 3; }
  message Descriptor { repeated Pair entries = 1; Override limit = 2; UInt64 hitsAddend = 3; bool isNegativeHits = 4; }
  message Override { uint32 requestsPerUnit = 1; int32 unit = 2; UInt32 unitMultiplier = 3; }
  message Response { int32 overallCode = 1; repeated DescriptorStatus statuses = 2; repeated Pair responseHeadersToAdd = 3; repeated Pair requestHeadersToAdd = 4; Struct dynamicMetadata = 6; }
  message DescriptorStatus { int32 code = 1; Limit currentLimit = 2; uint32 limitRemaining = 3; Duration durationUntilReset = 4; bool shadowOverLimit = 6; }
  message Limit { uint32 requestsPerUnit = 1; int32 unit = 2; string name = 3; UInt32 unitMultiplier = 4; }
  message Pair { string key = 1; string value = 2; }
  message Duration { int64 seconds = 1; }
  message UInt32 { uint32 value = 1; }
  message UInt64 { uint64 value = 1; }
  message Struct { map<string, Value> fields = 1; }
  message List { repeated Value values = 1; }
  message Value { oneof kind { int32 null = 1; double number = 2; string text = 3; bool flag = 4; Struct struct = 5; List list = 6; } }
  message HealthRequest { string service = 1; }
  message HealthResponse { int32 status = 1; }

  message DiscoveryRequest { string versionInfo = 1; Node node = 2; string typeUrl = 4; string responseNonce = 5; Error errorDetail = 6; }
  message DiscoveryResponse { string versionInfo = 1; repeated Any resources = 2; string typeUrl = 4; string nonce = 5; }
  message Node { string id = 1; Struct metadata = 3; }
  message Error { int32 code = 1; string message = 2; }
  message Any { string typeUrl = 1; bytes value = 2; }
  message Config { string name = 1; string domain = 2; repeated ConfigNode descriptors = 3; }
  message ConfigNode { string key = 1; string value = 2; ConfigLimit rate_limit = 3; repeated ConfigNode descriptors = 4; bool shadow_mode = 5; bool detailed_metric = 6; bool quota_mode = 7; Struct metadata = 8; }
  message ConfigLimit { int32 unit = 1; uint32 requests_per_unit = 2; bool unlimited = 3; string name = 4; repeated Named replaces = 5; }
  message Named { string name = 1; }
`,
  { keepCase: true },
);

export const SHOULD_RATE_LIMIT = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';

const [REQUEST, RESPONSE] = [PROTOCOL.lookupType('Request'), PROTOCOL.lookupType('Response')];

// A field is two numbers: its tag, and then its length or its value.
const MAX_NUMBERS = 2 * MAX_FIELDS;

/** Stops the decoding of a message at its first field too many. */
class CountingReader extends protobuf.BufferReader {
  private numbers = 0;

  override uint32(): number {
    if (++this.numbers > MAX_NUMBERS)
      throw new GrpcError(
        GrpcStatus.RESOURCE_EXHAUSTED,
        `a message may have up to ${MAX_FIELDS} fields`,
      );
    return super.uint32();
  }
}

const bounded = (bytes: Buffer): Buffer | protobuf.Reader =>
  bytes.length > MAX_NUMBERS ? new CountingReader(bytes) : bytes;

export const decodeRequest = (bytes: Buffer): RateLimitRequest =>
  REQUEST.decode(bounded(bytes)) as unknown as RateLimitRequest;

export function encodeResponse(response: RateLimitResponse): Uint8Array {
  const { dynamicMetadata } = response;
  return RESPONSE.encode(
    dynamicMetadata ? { ...response, dynamicMetadata: toStruct(dynamicMetadata) } : response,
  ).finish();
}

export const decodeHealthRequest = (bytes: Buffer): string =>
  (PROTOCOL.lookupType('HealthRequest').decode(bounded(bytes)) as unknown as { service: string })
    .service;

export const encodeHealth = (status: number): Uint8Array =>
  PROTOCOL.lookupType('HealthResponse').encode({ status }).finish();

/** google.protobuf's Struct and Value, as plain objects. */
export interface Struct {
  readonly fields?: Record<string, StructValue>;
}

interface StructValue {
  readonly number?: number;
  readonly text?: string;
  readonly flag?: boolean;
  readonly struct?: Struct;
  readonly list?: { readonly values?: StructValue[] };
}

export function fromStruct({ fields = {} }: Struct): JsonObject {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, fromValue(value)]));
}

function fromValue({ struct, list, number, text, flag }: StructValue): Json {
  if (struct) return fromStruct(struct);
  return list ? (list.values ?? []).map(fromValue) : (number ?? text ?? flag ?? null);
}

export function toStruct(object: JsonObject): object {
  return {
    fields: Object.fromEntries(Object.entries(object).map(([key, value]) => [key, toValue(value)])),
  };
}

function toValue(value: Json): object {
  if (isJsonObject(value)) return { struct: toStruct(value) };
  if (Array.isArray(value)) return { list: { values: value.map(toValue) } };
  if (typeof value === 'string') return { text: value };
  if (typeof value === 'number') return { number: value };
  return value === null ? { null: 0 } : { flag: value };
}
