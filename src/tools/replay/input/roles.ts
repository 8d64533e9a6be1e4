// Finds which of a log's fields has the time, which the client, and so on.
import { SetupError } from '../../../core/setup-error.ts';
import type { Fact, ReadOptions } from './entry.ts';
import type { Format } from './formats.ts';

/** The roles that need no naming when a field has one of these names, the best first. */
const USUAL_NAMES: Record<string, string> = {
  time: 'timestamp start_time msec time_iso8601 time_local datetime ts time date',
  date: 'date day',
  address:
    'request.client_ip request.remote_ip request.remote_addr client_ip remote_addr remote_ip ip ip_address',
  method: 'request.method request_method method',
  path: 'request.uri request_uri uri path url request',
  query: 'args query_string',
  host: 'request.host http_host authority virtual_host',
  status: 'status status_code response_code',
  seconds: 'request_time',
  ms: 'duration_ms',
  ns: 'duration_ns',
  end: '',
  'header:x-forwarded-for': 'http_x_forwarded_for x_forwarded_for',
  'header:user-agent': 'http_user_agent user_agent',
};

export const ROLES = [
  ...Object.keys(USUAL_NAMES).filter((role) => !role.includes(':')),
  ...['key', 'cost', 'tenant', 'plan', 'header:NAME', 'jwt:CLAIM', 'cost:LIMIT'],
  ...['input', 'output', 'model'],
];

const FACTS: Record<string, Fact[]> = {
  key: ['address', 'consumer'],
  query: [],
  ...Object.fromEntries(['seconds', 'ms', 'ns', 'end'].map((role) => [role, ['duration']])),
};

export const factsOfRole = (role: string): Fact[] => FACTS[role] ?? [role];

const lettersOf = (name: string): string => name.toLowerCase().replace(/[^\p{L}\d]/gu, '');

function usualNames(role: string): string {
  const [side, name] = role.split(':');
  // These are nginx's names for any header.
  if (side === 'response') return `sent_http_${name} upstream_http_${name}`;
  return USUAL_NAMES[role] ?? (side === 'header' ? `http_${name}` : '');
}

/** The place among `names` of the field for a role, or -1. */
export function placeOf(
  role: string,
  names: readonly string[],
  { roles }: Pick<Format, 'roles'>,
  { fields }: ReadOptions,
): number {
  const named = fields.get(role);
  if (named !== undefined && names.includes(named)) return names.indexOf(named);
  const spellings = names.map(lettersOf);
  const choices = named ? [named] : (roles?.[role] ?? usualNames(role)).split(' ').filter(Boolean);
  return choices.map((name) => spellings.indexOf(lettersOf(name))).find((at) => at >= 0) ?? -1;
}

/** The place of each role that the log has a field for. */
export function placesOf(
  names: readonly string[],
  format: Format,
  options: ReadOptions,
): Map<string, number> {
  const { fields, wanted } = options;
  const headers = [...wanted].filter((fact) => /^(header|response):/.test(fact));
  const roles = [Object.keys(USUAL_NAMES), Object.keys(format.roles ?? {}), [...fields.keys()]];
  const places = new Map<string, number>();
  for (const role of new Set([...roles.flat(), ...headers])) {
    const place = placeOf(role, names, format, options);
    if (place >= 0) places.set(role, place);
    else if (fields.has(role) || role === 'time') throw missing(role, fields.get(role), names);
  }
  // A policy that knows no consumers can only mean the key by its `ip`.
  if (fields.has('key') && !fields.has('address') && !wanted.has('consumer')) {
    places.delete('address');
  }
  return places;
}

/** The flag that names the field for a role or a fact. */
export function flagFor(role: string): string {
  if (['time', 'key', 'cost'].includes(role)) return `--${role}`;
  return role === 'consumer' ? '--key' : `--field ${role === 'duration' ? 'ms' : role}=NAME`;
}

function missing(role: string, name: string | undefined, names: readonly string[]): SetupError {
  const fault =
    name === undefined
      ? `name its ${role} with ${flagFor(role)}`
      : `it has no "${name}", which ${flagFor(role)} names`;
  return new SetupError([`${fault}. It has: ${names.slice(0, 40).join(', ')}`]);
}
