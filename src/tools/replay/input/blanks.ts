// A request whose named caller is missing is replayed as a stranger's, which the report must say.

import { count, counted } from '../report/words.ts';
import type { Entry, ReadOptions } from './entry.ts';
import { flagFor } from './roles.ts';

const NAMES_CALLER = /^(key$|tenant$|jwt:)/;

/** Counts the requests that have nothing in a field that was named for their caller. */
export class Blanks {
  private readonly fields: { readonly role: string; readonly name: string; blank: number }[];

  constructor({ fields }: ReadOptions) {
    this.fields = [...fields]
      .filter(([role]) => NAMES_CALLER.test(role))
      .map(([role, name]) => ({ role, name, blank: 0 }));
  }

  add({ extras }: Entry): void {
    for (const field of this.fields) if (extras?.[field.role] === undefined) field.blank++;
  }

  notes(requests: number): string[] {
    return this.fields
      .filter(({ blank }) => blank > 0)
      .map(
        ({ role, name, blank }) =>
          `"${name}", which ${flagFor(role).replace('=NAME', '')} names, is empty in ${count(blank)} of ${counted(requests, 'request')}. A limit that goes by it counted those by their address.`,
      );
  }
}
