import type { Findings } from '../findings.ts';
import { all, type Directive } from './directive.ts';

/** The hosts and ports of an `upstream` block. */
export function membersOf(
  { block, place }: Directive,
  scheme: string,
  findings: Findings,
): string[] {
  const members = all(block, 'server').filter(({ args }) => !args.includes('down'));
  const active = members.filter(({ args }) => !args.includes('backup'));
  const weights = new Set(
    active.map(({ args }) => args.find((arg) => arg.startsWith('weight=')) ?? 'weight=1'),
  );
  const isSticky =
    active.length > 1 && block?.some(({ name }) => /^(ip_hash|hash|sticky)$/.test(name));
  if (weights.size > 1 || isSticky || active.length < members.length) {
    findings.lose(
      place,
      'Weirgate picks the least busy server, with no weights, hashing or backups',
    );
  }
  for (const { args, place } of members) {
    if (args.some((arg) => /^max_conns=[1-9]/.test(arg))) {
      findings.lose(place, 'max_conns is left out: add a concurrency limit by global');
    }
  }
  // In a group, the port is 80 whatever the scheme.
  return active.map(({ args: [host = ''] }) =>
    /:\d+$|^unix:/.test(host) || scheme === 'http' ? host : `${host}:80`,
  );
}
