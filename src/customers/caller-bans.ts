import { type Address, networkOf, parseRange } from '../http/address.ts';
import type { Identity } from '../policy/directory.ts';
import type { Records } from './records.ts';

/** The bans that operators have made, arranged so that a request needs only a few look-ups. */
export class CallerBans {
  /** When each ban ends, by whom it is on and then by its id. */
  private readonly ends = new Map<string, Map<string, number>>();
  /** How many banned ranges have each length of prefix. */
  private readonly prefixes = new Map<number, number>();

  get isEmpty(): boolean {
    return this.ends.size === 0;
  }

  add(id: string, ban: Records['ban']): void {
    const subject = this.subjectOf(ban, 1);
    this.ends.set(subject, (this.ends.get(subject) ?? new Map()).set(id, ban.until));
  }

  remove(id: string, ban: Records['ban']): void {
    const subject = this.subjectOf(ban, -1);
    const ends = this.ends.get(subject);
    if (ends?.delete(id) && ends.size === 0) this.ends.delete(subject);
  }

  idsOn(kind: 'consumer' | 'tenant', name: string): string[] {
    return [...(this.ends.get(`${kind} ${name}`)?.keys() ?? [])];
  }

  /** In epoch milliseconds, or 0. */
  endFor(address: () => Address, identity: Identity | undefined): number {
    const subjects = [...this.prefixes.keys()].map((bits) => `ip ${networkOf(address().ip, bits)}`);
    if (identity?.consumer) subjects.push(`consumer ${identity.consumer}`);
    if (identity?.tenant) subjects.push(`tenant ${identity.tenant}`);
    let latest = 0;
    for (const subject of subjects)
      for (const end of this.ends.get(subject)?.values() ?? []) latest = Math.max(latest, end);
    return latest;
  }

  private subjectOf({ ip, consumer, tenant }: Records['ban'], step: number): string {
    if (ip === undefined)
      return consumer === undefined ? `tenant ${tenant}` : `consumer ${consumer}`;
    const [network, bits] = parseRange(ip);
    const count = (this.prefixes.get(bits) ?? 0) + step;
    if (count > 0) this.prefixes.set(bits, count);
    else this.prefixes.delete(bits);
    return `ip ${networkOf(network, bits)}`;
  }
}
