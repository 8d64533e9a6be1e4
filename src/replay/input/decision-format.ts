import type { DecisionRecord } from '../../core/observer.ts';
import { parseAddress } from '../../policy/address.ts';
import type { SentRequest } from '../../policy/request.ts';
import type { Rule } from '../../policy/rule.ts';
import {
  CHARGES,
  Entry,
  type LineFormat,
  NO_REQUEST,
  NOT_IN_FORMAT,
  ONLY_REFUSED,
  type ParsedLine,
  type ReadOptions,
} from './entry.ts';
import { objectOf } from './json-format.ts';

const FACTS = [
  'address',
  'method',
  'path',
  'host',
  'status',
  'duration',
  'consumer',
  'tenant',
  'plan',
  CHARGES,
];

const isRecord = (row: object | undefined): row is DecisionRecord =>
  row !== undefined &&
  'arrivedAt' in row &&
  'requestId' in row &&
  Array.isArray((row as DecisionRecord).limits);

/** Weirgate's own decision log, among the other lines that it writes. Undefined for any other log. */
export function decisionFormat(
  sample: readonly object[],
  { fields }: ReadOptions,
): LineFormat | undefined {
  const first = sample.find(isRecord);
  if (first === undefined) return undefined;
  if (fields.size > 0) {
    throw new Error('it is a decision log, which needs no --time, --key, --cost or --field');
  }
  const facts = new Set([...FACTS, ...(first.log === 'refused' ? [ONLY_REFUSED] : [])]);
  return { name: 'weirgate', facts, read };
}

function read(line: string): ParsedLine {
  const row: object | undefined = objectOf(line);
  if (!isRecord(row)) return row ? NO_REQUEST : NOT_IN_FORMAT;
  const entry = new Entry(Date.parse(row.arrivedAt));
  entry.peer = parseAddress(`${row.address}`);
  if (Number.isNaN(entry.time) || entry.peer === undefined)
    return 'its time or address cannot be read';
  entry.method = row.method;
  entry.target = row.path;
  entry.host = row.host;
  entry.status = row.status ?? 0;
  entry.durationMs = row.durationMs ?? 0;
  entry.charges = row.limits;
  entry.extras = { key: row.consumer, tenant: row.tenant, plan: row.plan };
  for (const { limit, settled } of row.limits)
    if (settled !== undefined) entry.extras[`settled:${limit}`] = settled;
  return entry;
}

/** The same limit, for the requests that it was logged with, and with their keys and costs. */
export function asLogged(rule: Rule): Rule {
  const chargesOf = (sent: SentRequest): DecisionRecord['limits'] =>
    (sent as Pick<Entry, 'charges'> & SentRequest).charges?.filter(
      ({ limit }) => limit === rule.limit.name,
    ) ?? [];
  return {
    ...rule,
    match: [{}],
    except: [],
    bodyFields: [],
    tokens: undefined,
    keysOf: ({ sent }) => chargesOf(sent).map(({ key }) => key),
    statedCost: (sent) => chargesOf(sent)[0]?.cost,
  };
}
