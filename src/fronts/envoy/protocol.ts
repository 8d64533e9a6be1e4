import type { MethodDefinition } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import {
  isJsonObject,
  type Json,
  type JsonObject,
  type RateLimitRequest,
  type RateLimitResponse,
} from './messages.ts';

// Only numbers and types travel, so the messages need none of Envoy's packages. Enums are numbers.
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Request { string domain = 1; repeated Descriptor descriptors = 2; uint32 hitsAddend = 3; }
  message Descriptor { repeated Pair entries = 1; Override limit = 2; UInt64 hitsAddend = 3; bool isNegativeHits = 4; }
  message Override { uint32 requestsPerUnit = 1; int32 unit = 2; UInt32 unitMultiplier = 3; }
  message Response { int32 overallCode = 1; repeated DescriptorStatus statuses = 2; repeated Pair responseHeadersToAdd = 3; Struct dynamicMetadata = 6; }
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
`);

function method<Request, Response>(
  path: string,
  [requestType, responseType]: [string, string],
  toWire: (response: Response) => object = (response) => response as object,
): MethodDefinition<Request, Response> {
  const [request, response] = [root.lookupType(requestType), root.lookupType(responseType)];
  return {
    path,
    requestStream: false,
    responseStream: false,
    requestSerialize: (message) => request.encode(message as object).finish() as Buffer,
    requestDeserialize: (bytes) => request.decode(bytes) as Request,
    responseSerialize: (message) => response.encode(toWire(message)).finish() as Buffer,
    responseDeserialize: (bytes) => response.decode(bytes) as Response,
  };
}

export const RATE_LIMIT_SERVICE = {
  ShouldRateLimit: method<RateLimitRequest, RateLimitResponse>(
    '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit',
    ['Request', 'Response'],
    (response) =>
      response.dynamicMetadata
        ? { ...response, dynamicMetadata: toStruct(response.dynamicMetadata) }
        : response,
  ),
};

export interface HealthRequest {
  readonly service: string;
}

export interface HealthResponse {
  readonly status: number;
}

export const [SERVING, NOT_SERVING, SERVICE_UNKNOWN] = [1, 2, 3];

const health = (name: string): MethodDefinition<HealthRequest, HealthResponse> =>
  method(`/grpc.health.v1.Health/${name}`, ['HealthRequest', 'HealthResponse']);

export const HEALTH_SERVICE = {
  Check: health('Check'),
  Watch: { ...health('Watch'), responseStream: true },
};

function toStruct(object: JsonObject): object {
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
