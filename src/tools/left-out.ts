import type { Rule } from '../policy/rule.ts';

/** Says which of a file's limits a tool has not looked at. Undefined if it has them all. */
export function leftOutNote(elsewhere: readonly Rule[] = []): string | undefined {
  if (elsewhere.length === 0) return undefined;
  const names = elsewhere.map(({ limit }) => limit.name).join(', ');
  return `Left out: ${names}. --at chooses between the gateway's limits and the app's.`;
}
