import { toMillionths } from '../../../core/money.ts';
import type { DecisionRecord, QueueRecord } from '../../../core/observer.ts';
import { PRIORITIES } from '../../../overload/ticket.ts';
import type { Match } from '../../../policy/match.ts';
import type { SentRequest } from '../../../policy/request.ts';
import type { Rule } from '../../../policy/rule.ts';
import {
  CHARGES,
  Entry,
  entryOf,
  type LineFormat,
  NO_REQUEST,
  NOT_IN_FORMAT,
  ONLY_REFUSED,
  type ParsedLine,
  type ReadOptions,
} from './entry.ts';
import { objectOf } from './json-format.ts';
import { clientNamed, isAddress } from './peers.ts';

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

/** Recognises Weirgate's decision log, even among its other output. Undefined for any other log. */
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
  entry.client = clientNamed(`${row.address}`);
  if (Number.isNaN(entry.time) || !isAddress(entry.client))
    return 'its time or address cannot be read';
  entry.method = row.method;
  entry.target = row.path;
  entry.host = row.host;
  entry.status = row.status ?? 0;
  entry.durationMs = row.durationMs ?? 0;
  const { limits, queues, cause, exempt, settledAfterMs, overrides } = row;
  entry.record = {
    limits,
    queues: Array.isArray(queues) ? queues : undefined,
    cause,
    exempt,
    settledAfterMs,
  };
  if (overrides) {
    entry.headers = [
      ...overrides.methods.flatMap((method) => ['x-http-method-override', method]),
      ...overrides.hosts.flatMap((host) => ['x-forwarded-host', host]),
      ...overrides.paths.flatMap((path) => ['x-original-url', path]),
    ];
  }
  entry.extras = { key: row.consumer, tenant: row.tenant, plan: row.plan };
  for (const { limit, settled } of row.limits)
    if (settled !== undefined) entry.extras[`settled:${limit}`] = settled;
  return entry;
}

const recordIn = (sent: SentRequest): Entry['record'] => entryOf(sent).record;

/** Replaces exemptions that depend on data which is not logged. It matches requests that were logged as exempt. */
export const LOGGED_AS_EXEMPT: Match = { test: (sent) => recordIn(sent)?.exempt === true };

/** A copy of the rule that applies only to requests whose record names this limit, and uses the logged keys. */
export function asLogged(rule: Rule, canMatchFromLog: (match: Match) => boolean): Rule {
  const chargesOf = (sent: SentRequest): DecisionRecord['limits'] =>
    recordIn(sent)?.limits.filter(({ limit }) => limit === rule.limit.name) ?? [];
  const keepsCosts = !rule.tokens && rule.costs.every(({ match }) => match.every(canMatchFromLog));
  return {
    ...rule,
    match: rule.match.map(({ header, query, cookie, body, ...logged }) => logged),
    except: rule.except.filter(canMatchFromLog),
    bodyFields: [],
    tokens: undefined,
    keysOf: ({ sent }) => chargesOf(sent).map(({ key }) => key),
    statedCost(sent) {
      const logged = keepsCosts ? undefined : chargesOf(sent)[0];
      return logged?.currency ? toMillionths(logged.cost) : logged?.cost;
    },
  };
}

/** The same for a fair queue. Its priorities are the logged ones only if they cannot be worked out. */
export function queueAsLogged(rule: Rule, canMatchFromLog: (match: Match) => boolean): Rule {
  const seatOf = (sent: SentRequest): QueueRecord | undefined =>
    recordIn(sent)?.queues?.find(({ limit }) => limit === rule.limit.name);
  const { priority } = rule;
  const keepsPriority =
    typeof priority !== 'object' || [...priority.high, ...priority.low].every(canMatchFromLog);
  const logged = asLogged(rule, canMatchFromLog);
  return {
    ...logged,
    except: [...logged.except, { test: (sent) => seatOf(sent) === undefined }],
    keysOf: ({ sent }) => [`${seatOf(sent)?.key}`],
    priority: keepsPriority
      ? priority
      : (sent) => PRIORITIES.find((each) => each === seatOf(sent)?.priority) ?? 'normal',
  };
}
