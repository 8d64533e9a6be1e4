import type { Hit } from './hits.ts';
import {
  type Descriptor,
  type DescriptorEntry,
  type DescriptorStatus,
  isJsonObject,
  type JsonObject,
  MAX_UINT32,
  OK,
  OVER_LIMIT,
  type RateLimitRequest,
  UNITS,
} from './messages.ts';
import type { QuotaGroups } from './quota-groups.ts';

export function statusOf(hit: Hit | undefined): DescriptorStatus {
  if (hit === undefined) return { code: OK };
  const { rule, over, remaining, resetMs } = hit;
  if (rule.limit === undefined) return { code: OK, limitRemaining: MAX_UINT32 };
  const { requestsPerUnit, unit, unitMultiplier } = rule.rate;
  const status: DescriptorStatus = {
    code: over && !rule.shadow ? OVER_LIMIT : OK,
    currentLimit: {
      requestsPerUnit: requestsPerUnit || undefined,
      unit,
      name: rule.name || undefined,
      unitMultiplier: unitMultiplier ?? undefined,
    },
    limitRemaining: Math.min(remaining, MAX_UINT32) || undefined,
    // Envoy reads only the seconds.
    durationUntilReset: { seconds: Math.min(MAX_UINT32, Math.max(1, Math.ceil(resetMs / 1000))) },
  };
  if (over && rule.shadow) status.shadowOverLimit = true;
  return status;
}

/** The headers show the last status that refuses outside the quota group, or else the first with the least left. */
export function headersOf(
  statuses: DescriptorStatus[],
  inQuota: boolean[],
  names: readonly string[],
): DescriptorEntry[] | undefined {
  const limited = statuses.filter(({ currentLimit }) => currentLimit);
  const least = Math.min(...limited.map(({ limitRemaining = 0 }) => limitRemaining));
  const chosen =
    statuses.findLast(({ code }, i) => code === OVER_LIMIT && !inQuota[i]) ??
    limited.find(({ limitRemaining = 0 }) => limitRemaining === least);
  if (chosen === undefined) return undefined;
  const values = [
    chosen.currentLimit?.requestsPerUnit,
    chosen.limitRemaining,
    chosen.durationUntilReset?.seconds,
  ];
  return names.map((key, i) => ({ key, value: `${values[i] ?? 0}` }));
}

export function metadataOf(
  request: RateLimitRequest,
  hits: (Hit | undefined)[],
  statuses: DescriptorStatus[],
  quota: QuotaGroups | undefined,
): JsonObject {
  const { domain, descriptors, hitsAddend } = request;
  const metadata = hits.reduce<JsonObject>(
    (merged, hit, i) =>
      statuses[i]?.code === OK && quota?.isOpen(i) !== false
        ? merge(merged, hit?.rule.metadata ?? {})
        : merged,
    {},
  );
  return {
    domain,
    descriptors: descriptors.map(describe),
    ...(hitsAddend > 0 && { hitsAddend }),
    ...(Object.keys(metadata).length > 0 && { metadata }),
    // Even an empty list is sent: to the proxy, no list means that every backend has room.
    ...(quota && { passedBackends: quota.passedBackends() }),
  };
}

function describe({ entries, limit, hitsAddend }: Descriptor): JsonObject {
  const count = limit?.requestsPerUnit ? `requests_per_unit:${limit.requestsPerUnit} ` : '';
  return {
    entries: entries.map(({ key, value }) => `${key}=${value}`),
    ...(limit && { limit: `${count}unit:${UNITS[limit.unit]}` }),
    ...(hitsAddend && { hitsAddend: Number(hitsAddend.value) }),
  };
}

function merge(earlier: JsonObject, later: JsonObject): JsonObject {
  const deeper = Object.entries(earlier).map(([key, value]) => {
    const other = Object.hasOwn(later, key) ? later[key] : undefined;
    return [key, isJsonObject(value) && isJsonObject(other) ? merge(value, other) : value];
  });
  return { ...later, ...Object.fromEntries(deeper) };
}
