const CAUSES: Readonly<Record<string, string>> = {
  'rate-limited': 'Over a limit',
  'never-fits': 'Costs more than a limit ever allows',
  'store-unavailable': 'Redis was away',
  'table-full': 'The table of keys was full',
  'out-of-credits': 'Out of credits',
  overloaded: 'The upstream was busy',
  UNKNOWN_CALLER: 'No valid key or token',
  BANNED: 'Banned',
  NO_ROUTE: 'No such route',
};

/** Why a fair queue turned a request away. Its other results are no refusals. */
export const SHED_CAUSES: Readonly<Record<string, string>> = {
  'waited-too-long': 'waited too long',
  'over-share': 'was over its share',
  'queue-full': 'was the heaviest in a full queue',
};

/** Why a request was refused, in words. */
export function causeText(cause: string): string {
  return CAUSES[cause] ?? cause.charAt(0) + cause.slice(1).toLowerCase().replaceAll('_', ' ');
}
