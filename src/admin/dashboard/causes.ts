const CAUSES: Readonly<Record<string, string>> = {
  'rate-limited': 'Over a limit',
  'never-fits': 'Costs more than a limit ever allows',
  'store-unavailable': 'Redis was away',
  'table-full': 'The table of keys was full',
  UNKNOWN_CALLER: 'No valid key or token',
  BANNED: 'Banned',
  NO_ROUTE: 'No such route',
};

/** Why a request was refused, in words. */
export function causeText(cause: string): string {
  return CAUSES[cause] ?? cause.charAt(0) + cause.slice(1).toLowerCase().replaceAll('_', ' ');
}
