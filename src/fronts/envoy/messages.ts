// The messages of envoy.service.ratelimit.v3, as far as this service reads or writes them.

export const UNITS = [
  'UNKNOWN',
  'SECOND',
  'MINUTE',
  'HOUR',
  'DAY',
  'MONTH',
  'YEAR',
  'WEEK',
] as const;
export const CODES = ['UNKNOWN', 'OK', 'OVER_LIMIT'] as const;
export const [OK, OVER_LIMIT] = [1, 2];
export const MAX_UINT32 = 2 ** 32 - 1;
export const MAX_DESCRIPTORS = 1000;
/** At every depth together. Each takes far more time and memory than its few bytes in a message. */
export const MAX_FIELDS = 16_384;

export interface DescriptorEntry {
  readonly key: string;
  readonly value: string;
}

export interface UnitRate {
  readonly requestsPerUnit: number;
  /** An index into `UNITS`. */
  readonly unit: number;
  readonly unitMultiplier?: { readonly value: number } | null | undefined;
}

export interface Descriptor {
  readonly entries: readonly DescriptorEntry[];
  readonly limit?: UnitRate | null | undefined;
  /** The value is a 64-bit integer, which `Number` can read. */
  readonly hitsAddend?: { readonly value: unknown } | null | undefined;
  readonly isNegativeHits?: boolean | undefined;
}

export interface RateLimitRequest {
  readonly domain: string;
  readonly descriptors: readonly Descriptor[];
  readonly hitsAddend: number;
}

/** Fields that are zero are left out, as proto3 has it. */
export interface DescriptorStatus {
  code: number;
  currentLimit?: Partial<UnitRate> & { readonly name?: string | undefined };
  limitRemaining?: number | undefined;
  durationUntilReset?: { readonly seconds: number };
  shadowOverLimit?: boolean;
}

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export interface RateLimitResponse {
  overallCode: number;
  statuses: DescriptorStatus[];
  responseHeadersToAdd?: DescriptorEntry[] | undefined;
  requestHeadersToAdd?: DescriptorEntry[] | undefined;
  dynamicMetadata?: JsonObject;
}

/** A fault in one call, which its caller is told of. */
export class CallError extends Error {}

export const isJsonObject = (value: Json | undefined): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
